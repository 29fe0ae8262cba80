//! An MLIR tree that reads the generic form and prints it back.
