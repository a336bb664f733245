//! Runs one WASI module on this process's stdin and stdout. The stage that this process runs on enforces the time limit.

use std::fs;
use std::hash::{DefaultHasher, Hash as _, Hasher};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use wasmtime::{Engine, Linker, Module, Store, StoreLimits, StoreLimitsBuilder};
use wasmtime_wasi::p1::{self, WasiP1Ctx};
use wasmtime_wasi::{FsPerms, I32Exit, WasiCtxBuilder};

use crate::repo::{Hash, write_atomically};
use crate::text::decode_text;

const MAX_MODULE_BYTES: u64 = 128 << 20;
const MAX_TABLES: usize = 8;
const MAX_TABLE_ELEMENTS: usize = 1 << 20;

/// What to run. It is the argument of `galley plugin host`, as JSON.
#[derive(Serialize, Deserialize)]
pub(super) struct Launch {
    pub module: PathBuf,
    /// For compiled modules. No other command can reach it.
    pub cache: PathBuf,
    /// Relative to the project's root, where this runs.
    pub folders: Vec<PathBuf>,
    pub variables: Vec<String>,
    pub memory_mb: u64,
}

/// Returns the module's exit code.
pub fn run(launch: &str) -> Result<u8> {
    let launch: Launch =
        serde_json::from_str(launch).context("this command is Galley's own; use `galley plugin invoke`")?;
    let engine = Engine::default();
    let module = compile(&engine, &launch).with_context(|| format!("cannot load {}", launch.module.display()))?;
    let mut store = Store::new(&engine, Guest { wasi: wasi_context(&launch)?, limits: limits(&launch) });
    store.limiter(|guest| &mut guest.limits);
    let mut linker = Linker::<Guest>::new(&engine);
    p1::add_to_linker_sync(&mut linker, |guest| &mut guest.wasi)?;
    let outcome = linker
        .instantiate(&mut store, &module)
        .and_then(|instance| instance.get_typed_func::<(), ()>(&mut store, "_start"))
        .and_then(|start| start.call(&mut store, ()));

    let Err(error) = outcome else { return Ok(0) };
    if let Some(I32Exit(code)) = error.downcast_ref() {
        return Ok(u8::try_from(*code).unwrap_or(1));
    }
    // wasmtime has no error type for this.
    if error.root_cause().to_string().contains("growing memory") {
        bail!("the plugin was stopped at its memory limit of {} MiB (sandbox.mem_mb raises it)", launch.memory_mb);
    }
    bail!("the plugin failed: {}", error.root_cause())
}

struct Guest {
    wasi: WasiP1Ctx,
    limits: StoreLimits,
}

fn wasi_context(launch: &Launch) -> Result<WasiP1Ctx> {
    let mut wasi = WasiCtxBuilder::new();
    wasi.inherit_stdio().arg("plugin");
    for (name, value) in launch.variables.iter().filter_map(|entry| entry.split_once('=')) {
        wasi.env(name, value);
    }
    for folder in &launch.folders {
        require_inside(folder)?;
        fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
        // The module sees `./data` as `data`, and the root as `.`.
        let name = folder.strip_prefix(".").ok().filter(|name| *name != Path::new("")).unwrap_or(folder);
        wasi.preopened_dir(folder, name.to_string_lossy(), FsPerms::ReadWrite)?;
    }
    Ok(wasi.build_p1())
}

fn limits(launch: &Launch) -> StoreLimits {
    StoreLimitsBuilder::new()
        .memory_size(usize::try_from(launch.memory_mb.saturating_mul(1 << 20)).unwrap_or(usize::MAX))
        .memories(1)
        .tables(MAX_TABLES)
        .table_elements(MAX_TABLE_ELEMENTS)
        .trap_on_grow_failure(true)
        .build()
}

/// Refuses a folder that a link takes out of the project. WASI itself guards the links inside a folder.
fn require_inside(folder: &Path) -> Result<()> {
    let nearest = folder.ancestors().find_map(|path| path.canonicalize().ok()).unwrap_or_default();
    ensure!(
        nearest.starts_with(Path::new(".").canonicalize()?),
        "its folder {} leads out of the project",
        folder.display()
    );
    Ok(())
}

/// Compiles the module, or takes it from the cache.
fn compile(engine: &Engine, launch: &Launch) -> Result<Module> {
    ensure!(fs::metadata(&launch.module)?.len() <= MAX_MODULE_BYTES, "it is over {} MiB", MAX_MODULE_BYTES >> 20);
    let bytes = fs::read(&launch.module)?;
    let mut compiler = DefaultHasher::new();
    engine.precompile_compatibility_hash().hash(&mut compiler);
    let cached = launch.cache.join(format!("{}-{:x}.cwasm", Hash::of(&bytes), compiler.finish()));
    // SAFETY: only this function writes there, whole files at a time, and under the hash of what it compiled.
    if let Ok(module) = unsafe { Module::deserialize_file(engine, &cached) } {
        return Ok(module);
    }
    let is_binary = bytes.starts_with(b"\0asm");
    let module = if is_binary { Module::new(engine, &bytes) } else { Module::new(engine, &*decode_text(&bytes)) }?;
    if let Err(error) = write_atomically(&cached, &module.serialize()?) {
        tracing::warn!("cannot cache the compiled plugin: {error:#}");
    }
    Ok(module)
}
