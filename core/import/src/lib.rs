//! Front ends that turn models and capsules into command buffers.
