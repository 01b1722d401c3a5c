//! Only what the operator granted can be reached, and taking a grant back works.
