//! The DMA's addresses and time.

use crate::{Bench, SET_UP, bench};
use merlin_atlas_device::DramTiming;

#[test]
fn vmem_is_addressed_in_words_and_low_bits_are_dropped() {
    let mut bench = bench();
    let pattern: Vec<u8> = (1..=64).collect();
    bench.dram.bytes[32..96].copy_from_slice(&pattern);
    let run = bench.run(&format!(
        "{SET_UP}; addi x3, x1, 63; addi x4, x0, 95; addi x5, x0, 23; dma.load x5, x3, x4, 3; dma.wait 3
         add x3, x1, x2; dma.store x3, x5, x4, 3; dma.wait 3"
    ));
    assert_eq!(bench.atlas.vmem()[64..129], [&pattern[..], &[0]].concat());
    assert_eq!(bench.dram.bytes[1024..1088], pattern);
    assert_eq!([run.loaded_bytes, run.stored_bytes], [64, 64]);
}

#[test]
fn a_transfer_takes_its_latency_and_an_interval_for_each_further_beat() {
    let (load, store) = ("dma.load x0, x1, x2, 0; dma.wait 0", "dma.store x1, x0, x2, 0; dma.wait 0");
    let queued = "dma.load x0, x1, x2, 1; dma.load x2, x1, x2, 0; dma.wait 0; dma.wait 1";
    for (timing, program, expected) in [
        (DramTiming::SOC, load, 46.0 + 31.0 * 23.474),
        (DramTiming::SOC, store, 2.0 + 42.0 + 31.0 * 21.666),
        (DramTiming::SOC, queued, 46.0 + 63.0 * 23.474 + 1.0),
        (DramTiming::IDEAL, load, 1.0 + 31.0_f64),
    ] {
        // Two to set up, the launch, the first request, the wait and the halt.
        let cycles = Bench::new(timing).run(&format!("{SET_UP}; {program}")).cycles;
        assert_eq!(cycles, 6 + expected.ceil() as u64, "{program}");
    }
}
