//! The ops that are one instruction each. Gemmini 0.7.1 and today's agree on them.

use super::{NOWHERE, Op, Parameter, Role, rs1, rs2};

pub const FENCE: Op = Op {
    name: "fence",
    summary: "Waits for the accelerator, and orders its memory accesses with the CPU's.",
    functs: &[],
    fixed: 0,
    parameters: &[],
};

pub const FLUSH: Op = Op {
    name: "flush",
    summary: "Empties the TLB.",
    functs: &[7],
    fixed: 0,
    parameters: &[rs1(63, 0).operand("", "skip")],
};

pub const CONFIG_EX: Op = Op {
    name: "config_ex",
    summary: "Sets up the array.",
    functs: &[0],
    fixed: 0,
    parameters: &[
        rs1(2, 2).integer("dataflow", 0),
        rs1(4, 3).integer("sysAct", 0),
        rs2(31, 0).integer("sysShift", 0),
        rs1(63, 32).holds("sysAccScale", Role::Float),
        rs2(63, 48).integer("cStride", 1),
        rs1(31, 16).integer("aStride", 1),
        rs1(8, 8).flag("aTranspose"),
        rs1(9, 9).flag("bTranspose"),
        rs1(7, 7).flag("setOnlyStrides"),
    ],
};

pub const CONFIG_LD: Op = Op {
    name: "config_ld",
    summary: "Sets up one of the three kinds of load.",
    functs: &[0],
    fixed: 1,
    parameters: &[
        rs2(63, 0).operand("", "stride"),
        rs1(63, 32).holds("scale", Role::Float),
        rs1(2, 2).flag("shrunk"),
        rs1(4, 3).integer("id", 0),
        // A program's -1 stands for the array's side.
        rs1(31, 16).integer("block_mvin_stride", -1),
        rs1(15, 8).integer("pixel_repeats", 1),
    ],
};

const STORE_STRIDE: Parameter = rs2(31, 0).operand("", "stride");
const STORE_SCALE: Parameter = rs2(63, 32).holds("scale", Role::Scale);
const STORE_ACTIVATION: Parameter = rs1(3, 2).integer("activation", 0);

pub const CONFIG_ST: Op = Op {
    name: "config_st",
    summary: "Sets up stores.",
    functs: &[0],
    fixed: 2,
    parameters: &[STORE_STRIDE, STORE_SCALE, STORE_ACTIVATION],
};

pub const CONFIG_ST_POOLED: Op = Op {
    name: "config_st_pooled",
    summary: "Sets up stores that take a max pool.",
    parameters: &[
        STORE_STRIDE,
        rs1(9, 8).operand("padding", "top"),
        rs1(11, 10).operand("padding", "left"),
        rs1(55, 48).operand("image", "rows"),
        rs1(63, 56).operand("image", "cols"),
        STORE_SCALE,
        STORE_ACTIVATION,
        rs1(7, 6).required("poolSize"),
        rs1(5, 4).required("poolStride"),
        rs1(39, 32).required("outRows"),
        rs1(47, 40).required("outCols"),
        rs1(31, 24).required("outPitch"),
    ],
    ..CONFIG_ST
};

pub const CONFIG_NORM: Op = Op {
    name: "config_norm",
    summary: "Sets up the normaliser.",
    functs: &[0],
    fixed: 3,
    parameters: &[
        rs1(63, 32).integer("qConst", 0),
        rs1(18, 18).integer("qConstType", 0),
        rs1(17, 17).integer("setStatsIdOnly", 0),
        rs1(16, 16).integer("actMsb", 0),
        rs1(15, 8).integer("StatsId", 0),
        rs2(31, 0).integer("igeluQb", 0),
        rs2(63, 32).integer("igeluQc", 0),
    ],
};

const fn transfer(writes: bool) -> [Parameter; 4] {
    [
        rs1(63, 0).pointer("memory", writes),
        rs2(31, 0).operand("", "address"),
        rs2(63, 48).operand("size", "rows"),
        rs2(47, 32).operand("size", "cols"),
    ]
}

pub const MVIN: Op = Op {
    name: "mvin",
    summary: "Loads local rows; zeros from address 0.",
    functs: &[2],
    fixed: 0,
    parameters: &transfer(false),
};
pub const MVIN2: Op = Op { name: "mvin2", functs: &[1], ..MVIN };
pub const MVIN3: Op = Op { name: "mvin3", functs: &[14], ..MVIN };
pub const MVOUT: Op =
    Op { name: "mvout", summary: "Stores local rows.", functs: &[3], fixed: 0, parameters: &transfer(true) };

/// One block in each register, named by its address, rows and columns. Both addresses come first.
const fn two_blocks(first: [&'static str; 3], second: [&'static str; 3]) -> [Parameter; 6] {
    [
        rs1(31, 0).operand("", first[0]),
        rs2(31, 0).operand("", second[0]),
        rs1(63, 48).operand("", first[1]),
        rs1(47, 32).operand("", first[2]),
        rs2(63, 48).operand("", second[1]),
        rs2(47, 32).operand("", second[2]),
    ]
}

pub const PRELOAD: Op = Op {
    name: "preload",
    summary: "Names the next stationary operand and the next sums.",
    functs: &[6],
    fixed: 0,
    parameters: &two_blocks(["bdAddr", "bdRows", "bdCols"], ["cAddr", "cRows", "cCols"]),
};

pub const PRELOAD_ZEROS: Op = Op {
    name: "preload_zeros",
    summary: "Names the next sums, with zeros as the stationary operand.",
    fixed: 1 << 48 | 1 << 32 | NOWHERE as i64,
    parameters: &[rs2(31, 0).operand("", "cAddr"), rs2(63, 48).operand("", "cRows"), rs2(47, 32).operand("", "cCols")],
    ..PRELOAD
};

pub const COMPUTE_PRELOADED: Op = Op {
    name: "compute_preloaded",
    summary: "Streams rows through the array.",
    functs: &[4],
    fixed: 0,
    parameters: &two_blocks(["aAddr", "aRows", "aCols"], ["bdAddr", "bdRows", "bdCols"]),
};

pub const COMPUTE_ACCUMULATED: Op = Op { name: "compute_accumulated", functs: &[5], ..COMPUTE_PRELOADED };
