//! The homes that are built into the program.

use merlin_plugin::Client;
use merlin_registry::Bundled;

pub const HOMES: &[Bundled] = &[
    Bundled { files: merlin_aie::HOME_FILES, connect: Client::linked::<merlin_aie::Aie> },
    Bundled { files: merlin_atlas::HOME_FILES, connect: Client::linked::<merlin_atlas::Atlas> },
    Bundled { files: merlin_gemmini::HOME_FILES, connect: Client::linked::<merlin_gemmini::Gemmini> },
    Bundled { files: merlin_radiance::HOME_FILES, connect: Client::linked::<merlin_radiance::Radiance> },
    Bundled { files: merlin_rvv::HOME_FILES, connect: Client::linked::<merlin_rvv::Rvv> },
];
