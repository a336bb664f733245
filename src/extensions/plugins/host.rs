//! Runs one WASI module on this process's stdin and stdout. The stage, around it, keeps the time.

use std::fs;
use std::hash::{DefaultHasher, Hash as _, Hasher};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use serde::{Deserialize, Serialize};
use wasmtime::{Engine, Linker, Module, Store, StoreLimits, StoreLimitsBuilder};
use wasmtime_wasi::p1::{self, WasiP1Ctx};
use wasmtime_wasi::{FsPerms, I32Exit, WasiCtxBuilder};

use crate::repo::{Hash, write_atomically};

const MAX_MODULE_BYTES: u64 = 128 << 20;
const MAX_TABLE_ELEMENTS: usize = 1 << 20;

#[derive(Serialize, Deserialize)]
pub(super) struct Job {
    pub module: PathBuf,
    /// For compiled modules. No other command can reach it.
    pub cache: PathBuf,
    /// Relative to the project's root, where this runs.
    pub folders: Vec<PathBuf>,
    pub variables: Vec<String>,
    pub memory_mb: u64,
}

/// `job` is JSON. Gives the module's exit code.
pub fn run(job: &str) -> Result<u8> {
    let job: Job = serde_json::from_str(job).context("this command is Galley's own; use `galley plugin invoke`")?;
    let engine = Engine::default();
    let module = compiled(&engine, &job).with_context(|| format!("cannot load {}", job.module.display()))?;
    let mut wasi = WasiCtxBuilder::new();
    wasi.inherit_stdio().arg("plugin");
    wasi.envs(&job.variables.iter().filter_map(|entry| entry.split_once('=')).collect::<Vec<_>>());
    for folder in &job.folders {
        require_inside(folder)?;
        fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
        let name = folder.strip_prefix(".").ok().filter(|name| *name != Path::new("")).unwrap_or(folder);
        wasi.preopened_dir(folder, name.to_string_lossy(), FsPerms::ReadWrite)?;
    }
    let memory = usize::try_from(job.memory_mb.saturating_mul(1 << 20)).unwrap_or(usize::MAX);
    let limits = StoreLimitsBuilder::new().memory_size(memory).memories(1).tables(8).table_elements(MAX_TABLE_ELEMENTS);
    let mut store = Store::new(&engine, (wasi.build_p1(), limits.trap_on_grow_failure(true).build()));
    store.limiter(|(_, limits)| limits);
    let mut linker = Linker::<(WasiP1Ctx, StoreLimits)>::new(&engine);
    p1::add_to_linker_sync(&mut linker, |(wasi, _)| wasi)?;
    let start = linker
        .instantiate(&mut store, &module)
        .and_then(|instance| instance.get_typed_func::<(), ()>(&mut store, "_start"));
    start.and_then(|start| start.call(&mut store, ())).map(|()| 0).or_else(|error| {
        match error.downcast_ref::<I32Exit>() {
            Some(I32Exit(code)) => Ok(u8::try_from(*code).unwrap_or(1)),
            None if error.root_cause().to_string().contains("growing memory") => Err(anyhow!(
                "the plugin was stopped at its memory limit of {} MiB (sandbox.mem_mb raises it)",
                job.memory_mb
            )),
            None => Err(anyhow!("the plugin failed: {}", error.root_cause())),
        }
    })
}

/// A link may lead out of the project. Within a folder, WASI itself follows none that leaves it.
fn require_inside(folder: &Path) -> Result<()> {
    let nearest = folder.ancestors().find_map(|path| path.canonicalize().ok()).unwrap_or_default();
    ensure!(
        nearest.starts_with(Path::new(".").canonicalize()?),
        "its folder {} leads out of the project",
        folder.display()
    );
    Ok(())
}

fn compiled(engine: &Engine, job: &Job) -> Result<Module> {
    ensure!(fs::metadata(&job.module)?.len() <= MAX_MODULE_BYTES, "it is over {} MiB", MAX_MODULE_BYTES >> 20);
    let bytes = fs::read(&job.module)?;
    let mut compiler = DefaultHasher::new();
    engine.precompile_compatibility_hash().hash(&mut compiler);
    let cached = job.cache.join(format!("{}-{:x}.cwasm", Hash::of(&bytes), compiler.finish()));
    // SAFETY: only this function writes there, whole files at a time, and under the hash of what it compiled.
    if let Ok(module) = unsafe { Module::deserialize_file(engine, &cached) } {
        return Ok(module);
    }
    let module = Module::new(engine, bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes))?;
    let _ = write_atomically(&cached, &module.serialize()?);
    Ok(module)
}
