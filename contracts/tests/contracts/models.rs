//! The typed models, their limits and their schemas.

use crate::*;
use merlin_contracts::{Contract, Facts, Family, Kind, NativePlugin};

#[test]
fn unknown_keys_survive_a_round_trip() {
    let text = "name: npu\nversion: 0.1\nnative_plugin: {cargo: dylib}\nmine: {2: [x], y: null}\n\
                encoding: {semantic_class: {2: MVIN}, bits: 0x7b}\ncompute_units: [{name: a, kind: simt, warps: 4}]\n";
    let contract = Contract::from_yaml(text).unwrap();
    assert_eq!(contract.native_plugin, Some(NativePlugin::Cargo("dylib".into())));
    assert_eq!(serde_yaml::to_value(&contract).unwrap(), yaml(text));
    assert_eq!(Contract::from_yaml(&format!("\u{feff}{}", text.replace('\n', "\r\n"))).unwrap(), contract);
    // Plugins get it as JSON, whose keys are text.
    let json: Contract = serde_json::from_value(serde_json::to_value(&contract).unwrap()).unwrap();
    assert_eq!(json.encoding.semantic_class[&2], "MVIN");
}

#[test]
fn maps_merge_through_several_anchors() {
    let text = "name: npu\na: &a {kind: simt}\nb: &b {<<: *a, ops: [matmul]}\ncompute_units: [{<<: *b, name: u, dtypes: [i8]}]";
    assert!(Contract::from_yaml(text).unwrap().accelerates(Family::Contraction, "int8"));
}

#[test]
fn units_say_what_is_accelerated() {
    let text = "name: npu\ncompute_units:
      - {name: core, kind: simt, dtypes: [fp32], ops: [softmax], contains: [mesh, core],
         semantic_capabilities: [{family: softmax, dtypes: [half]}, {family: movement}]}
      - {name: mesh, kind: systolic, dtypes: [int8], ops: [matmul]}";
    let contract = Contract::from_yaml(text).unwrap();
    for (family, dtype, expected) in [
        (Family::Contraction, "i8", true),
        (Family::Contraction, "f32", false),
        (Family::Softmax, "f16", true),
        (Family::Softmax, "f32", false),
        (Family::Movement, "f32", true),
        (Family::Reduction, "i8", false),
    ] {
        assert_eq!(contract.accelerates(family, dtype), expected, "{family:?} of {dtype}");
    }
}

#[test]
fn what_cannot_load_is_refused_with_its_cause() {
    let laughs: String = (1..20).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1)).collect();
    let long = format!("a: &a {}\nb: [{}]", "x".repeat(100_000), "*a,".repeat(50));
    for (text, cause) in [
        ("native_plugin: {python: x}".into(), "expected `library` or `cargo` at line 2"),
        (format!("a0: &a0 x\n{laughs}"), "with its aliases written out"),
        (long.replace("\nb:", " # A line ends here too:\u{85}b:"), "with its aliases written out"),
        (long, "with its aliases written out"),
        ("a: &a [*a]".into(), "with its aliases written out"),
        (format!("a: {}", "[".repeat(100_000)), "nest more than 64 deep"),
        ("#".repeat(1 << 20), "over the limit of 1 MiB"),
        ("name: other".into(), "`name` is already set on line 1 at line 2"),
        ("---\nname: other".into(), "a second YAML document"),
    ] {
        let error = Contract::from_yaml(&format!("name: npu\n{text}")).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    assert!(Facts::from_json(&" ".repeat(2 << 20)).unwrap_err().to_string().contains("1 MiB"));
}

#[test]
fn damaged_text_never_panics() {
    let text =
        "%YAML 1.1\n---\nname: \"n\\u00e9\\n\"\na: &a !t {b: [1, 'é''', ? c]}\nd: |+2\n   x\n\ne: >-\n  y\nf: *a # z\n";
    let characters: Vec<_> = text.chars().chain("\t\r\0\u{85}\u{feff}%@`<".chars()).collect();
    let mut random = fastrand::Rng::with_seed(1);
    let loaded = (0..5000).filter(|_| {
        let mut damaged: Vec<_> = text.chars().take(random.usize(1..2 * text.len())).collect();
        for _ in 0..random.usize(..4) {
            *random.choice(&mut damaged).unwrap() = *random.choice(&characters).unwrap();
        }
        merlin_contracts::document(&String::from_iter(damaged)).is_ok()
    });
    assert!((500..4500).contains(&loaded.count()));
}

#[test]
fn the_published_schemas_are_current() {
    for kind in Kind::ALL {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../schemas/{}.schema.json", kind.name()));
        let published = fs::read_to_string(&path).unwrap_or_default();
        assert!(published == format!("{:#}\n", kind.schema()), "{} is stale; run `make schemas`", path.display());
    }
}
