//! Schedules command buffers on Gemmini.
