//! A compiled model runs on new inputs with no LLVM.

use merlin_buffer::{Scalar, Tensor, TensorType};
use merlin_driver::{CompileOptions, Input, LoadOptions, RunOptions, Session, SessionOptions, Status};
use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

#[test]
fn only_compiling_needs_llvm() {
    let clang = merlin_llvm::Llvm::from_environment().find("clang").unwrap().path().canonicalize().unwrap();
    for target in ["gemmini", "rvv"] {
        let folder = tempfile::tempdir().unwrap();
        let tools = folder.path().join("llvm");
        std::os::unix::fs::symlink(clang.parent().unwrap(), &tools).unwrap();
        let options = SessionOptions { llvm_directory: Some(tools.clone()), ..Default::default() };
        let session = Session::open(target, options, Arc::new(())).unwrap();
        let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples/lenet5/model.onnx");
        let model = session.load(&file, &LoadOptions::default()).unwrap();
        let compiled = session.compile(&model, &CompileOptions::default()).unwrap();
        std::fs::remove_file(tools).unwrap();
        assert!(session.compile(&model, &CompileOptions::default()).is_err());

        let image = model.program().type_of(&model.program().inputs()[0]);
        let three = TensorType::new([&[3], &image.shape[..]].concat(), image.dtype);
        let stripes = Tensor::from_fn(three, |at| Scalar::Float((at / (3 + at / image.elements()) % 2) as f64));
        let report = compiled.run(&model.bind(vec![Input::new(stripes)]).unwrap(), &RunOptions::default()).unwrap();
        assert_eq!(report.status, Status::Verified);
        let scores: HashSet<_> = report.outputs[0].values().unwrap().iter().map(|it| it.bytes().to_vec()).collect();
        assert_eq!(scores.len(), 3);
        assert!(report.layers.iter().any(|layer| layer.operator.as_deref() == Some("Conv")));
    }
}
