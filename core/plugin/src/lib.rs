//! The plugin ABI, the safe trait over it and the stages that most targets share.
