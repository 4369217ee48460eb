//! The values of `--where` and `--jq`, compiled while the flags are read.

use std::sync::Arc;

use es_pipe_core::{Result, Transform};

/// Makes the transform anew for each pass over the input.
pub(super) type Program = Arc<dyn Fn() -> Box<dyn Transform> + Send + Sync>;

#[cfg(feature = "jq")]
pub(super) fn test(value: &str) -> Result<Program> {
    compile(value, es_pipe_core::transform::Where::new)
}

#[cfg(feature = "jq")]
pub(super) fn reshaping(value: &str) -> Result<Program> {
    compile(value, es_pipe_core::transform::Jq::new)
}

#[cfg(feature = "jq")]
fn compile<T: Transform + Clone + Sync + 'static>(
    value: &str,
    new: fn(&str) -> Result<T>,
) -> Result<Program> {
    let transform = match value.strip_prefix('@') {
        // `@json | test("x")` is a program.
        Some(path) if !path.contains(['|', '"']) => new(&crate::read_text("file", path)?)?,
        _ => new(value)?,
    };
    Ok(Arc::new(move || Box::new(transform.clone())))
}

#[cfg(not(feature = "jq"))]
pub(super) fn test(_: &str) -> Result<Program> {
    Err(es_pipe_core::Error::usage("this es-pipe was built without the feature `jq`"))
}

#[cfg(not(feature = "jq"))]
pub(super) use self::test as reshaping;
