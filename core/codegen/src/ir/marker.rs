//! Points in the code from which cycles are charged to a command.

use super::{Builder, Function, FunctionKind};

const PREFIX: &str = "merlin_marker";

/// Stands for the command with this number within the region that is running.
///
/// A marker is the call of an empty function, which any simulator or trace can see by its symbol. The call of a
/// region's own function marks its first command, so a region of one command pays nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Marker(pub usize);

impl Marker {
    pub fn symbol(self) -> String {
        format!("{PREFIX}{}", self.0)
    }

    pub fn of_symbol(symbol: &str) -> Option<Self> {
        symbol.strip_prefix(PREFIX)?.parse().ok().map(Self)
    }

    pub(crate) fn function(self) -> Function {
        let mut code = Builder::default();
        // Without an effect the compiler would drop the calls, and with the same one they could be shared.
        code.assembly(format!("# marker {}", self.0), []);
        code.finish(self.symbol(), FunctionKind::Layer, "Marks where the work of a region's command starts.")
    }
}

impl Builder {
    /// Charges the cycles from here on to the marker's command.
    pub fn mark(&mut self, marker: Marker) {
        self.call(marker.symbol(), []);
    }
}
