-- This keeps each owner's `bytes` at the sum of its rows, so that a write need not add them up.
CREATE FUNCTION count_state_bytes() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    UPDATE state_owners SET bytes = bytes + coalesce(NEW.bytes, 0) - coalesce(OLD.bytes, 0)
        WHERE id = coalesce(NEW.owner, OLD.owner);
    DELETE FROM state_owners WHERE id = OLD.owner AND bytes = 0;
    RETURN NULL;
END $$;
CREATE TRIGGER state_changed AFTER INSERT OR UPDATE OR DELETE ON state
    FOR EACH ROW EXECUTE FUNCTION count_state_bytes();
