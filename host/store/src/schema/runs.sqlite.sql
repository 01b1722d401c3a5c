CREATE TRIGGER run_deleted AFTER DELETE ON runs BEGIN
    DELETE FROM run_journals WHERE run = OLD.number;
END;
