//! The typed command buffer: verifier, JSON, passes and reference interpreter.
