//! Target contracts and hardware facts.
