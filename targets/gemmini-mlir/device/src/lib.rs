//! A model of Gemmini for the built-in simulator.
