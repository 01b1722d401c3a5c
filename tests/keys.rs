//! Keys stay hidden, hiding them damages nothing, and a key that cannot be had is never passed over.
