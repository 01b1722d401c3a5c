-- These keep each owner's `bytes` at the sum of its rows, so that a write need not add them up.
CREATE TRIGGER state_added AFTER INSERT ON state BEGIN
    UPDATE state_owners SET bytes = bytes + NEW.bytes WHERE id = NEW.owner;
END;
CREATE TRIGGER state_changed AFTER UPDATE ON state BEGIN
    UPDATE state_owners SET bytes = bytes + NEW.bytes - OLD.bytes WHERE id = NEW.owner;
END;
CREATE TRIGGER state_deleted AFTER DELETE ON state BEGIN
    UPDATE state_owners SET bytes = bytes - OLD.bytes WHERE id = OLD.owner;
    DELETE FROM state_owners WHERE id = OLD.owner AND bytes = 0;
END;
