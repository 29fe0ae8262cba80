//! Lowers a program for a plugin, with the host's passes and then the plugin's own.

use crate::{Client, Context, Description, Error, PassInfo, Plugin, Result, Rewrite, Rewritten};
use merlin_buffer::Verified;
use merlin_buffer::passes::{self, Accuracy, Lowered, Lowering, Pass, PassError, Rewriter};
use tracing::Level;

/// A pass that a plugin brings.
///
/// ```
/// use merlin_buffer::Op;
/// use merlin_buffer::op::Stage;
/// use merlin_buffer::passes::Accuracy;
/// use merlin_plugin::OwnPass;
///
/// const DROP_UNIT_SCALES: OwnPass = OwnPass {
///     name: "drop-unit-scales",
///     accuracy: Accuracy::Exact,
///     rewrite: |_context, rewriter| {
///         while let Some(mut command) = rewriter.next_command() {
///             if let (Op::Contract(op), true) = (&mut command.op, rewriter.ty(&command.dst).dtype.is_float()) {
///                 op.epilogue.retain(|stage| *stage != Stage::Scale(vec![1.0]));
///             }
///             rewriter.emit(command);
///         }
///         Ok(())
///     },
/// };
/// ```
#[derive(Clone, Copy)]
pub struct OwnPass {
    /// What dumps and reports call it.
    pub name: &'static str,
    /// The host runs it only where the user allows that much, and holds it to that.
    pub accuracy: Accuracy,
    /// Takes each command from the rewriter, and emits what replaces it.
    pub rewrite: fn(&Context, &mut Rewriter) -> Result<()>,
}

pub(crate) fn describe<P: Plugin>(context: &Context) -> Result<Description> {
    let own_passes =
        P::PASSES.iter().map(|pass| PassInfo { name: pass.name.into(), accuracy: pass.accuracy }).collect();
    Ok(Description { own_passes, ..P::describe(context)? })
}

pub(crate) fn rewrite<P: Plugin>(context: &Context, request: Rewrite) -> Result<Rewritten> {
    let pass = P::PASSES.iter().find(|pass| pass.name == request.pass);
    let pass = pass.ok_or_else(|| Error::defect(format!("it has no pass {:?}", request.pass)))?;
    let mut outcome = Ok(());
    let rewritten = passes::rewrite(request.program, &request.movable, |it| outcome = (pass.rewrite)(context, it));
    let passes::Rewritten { program, inexact } = rewritten.map_err(Error::failed)?;
    outcome.map(|()| Rewritten { program, inexact })
}

impl Client {
    /// Runs the passes of `description` that the user `allows`. `observe` sees the program after each step, by name.
    pub fn lower(
        &self,
        context: &Context,
        description: &Description,
        imported: &Verified,
        allows: &dyn Fn(Accuracy) -> bool,
        observe: &mut dyn FnMut(&str, &Verified),
    ) -> Result<Lowered> {
        let mut lowering = Lowering::new(imported, &description.keeps, observe)?;
        for name in &description.passes {
            match name.parse::<Pass>() {
                Ok(pass) if allows(pass.accuracy()) => lowering = lowering.run(pass)?,
                Ok(_) => {}
                // The program means the same without it.
                Err(error) => {
                    context.host.log(Level::WARN, &format!("the plugin wants a pass that this merlin lacks: {error}"))
                }
            }
        }
        for PassInfo { name, accuracy } in description.own_passes.iter().filter(|pass| allows(pass.accuracy)) {
            let request = Rewrite {
                pass: name.clone(),
                program: lowering.program().clone(),
                movable: lowering.movable(*accuracy),
            };
            let Rewritten { program, inexact } = self.rewrite(context, &request)?;
            lowering = lowering.accept(name, *accuracy, passes::Rewritten { program, inexact })?;
        }
        Ok(lowering.finish())
    }
}

impl From<PassError> for Error {
    fn from(error: PassError) -> Self {
        match error {
            PassError::Faulty { .. } => Self::defect(error),
            PassError::TooLarge { .. } | PassError::UnmatchedSums { .. } => Self::refused(error),
        }
    }
}
