//! What the command has to say after a run: `--profile`, `--flame-graph`, `--explain` and `--trace`.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use trufa::{Context, Scope};

use crate::options::Options;
use crate::system;
use crate::timeline::Timeline;

pub struct Reports {
    profile: bool,
    explain: bool,
    flame_graph: Option<(PathBuf, File)>,
    timeline: Option<(PathBuf, Timeline)>,
}

fn cannot_write(path: &Path, error: io::Error) -> String {
    format!("cannot write {}: {error}", path.display())
}

fn create(path: &Path) -> Result<(PathBuf, File), String> {
    Ok((path.into(), File::create(path).map_err(|error| cannot_write(path, error))?))
}

impl Reports {
    /// Opens the files now, so that a bad path does not cost a run. Fails with what to print.
    pub fn start(options: &Options, cx: &mut Context) -> Result<Reports, String> {
        let flame_graph = options.flame_graph.as_deref().map(create).transpose()?;
        let trace = options.trace.as_deref().map(create).transpose()?;
        if options.profile || flame_graph.is_some() {
            cx.start_profile().map_err(|error| error.to_string())?;
        } else if options.explain {
            // Without times, the loops are in the order of their places.
            _ = cx.start_profile();
        }
        let timeline = trace.map(|(path, file)| (path, Timeline::start(file)));
        Ok(Reports { profile: options.profile, explain: options.explain, flame_graph, timeline })
    }

    /// Fails with what to print.
    pub fn finish(self, cx: &mut Scope) -> Result<(), String> {
        if !(self.profile || self.explain || self.flame_graph.is_some() || self.timeline.is_some()) {
            return Ok(());
        }
        system::flush();
        // Explaining waits for the compiler, whose spans then end too.
        let (profile, explanation) = (cx.profile(), cx.explain());
        let texts = [self.profile.then(|| profile.to_string()), self.explain.then(|| explanation.to_string())];
        _ = io::stderr().write_all(texts.into_iter().flatten().collect::<Vec<_>>().join("\n").as_bytes());
        let drawn = self.flame_graph.map(|(path, file)| (path, profile.write_flame_graph(file)));
        let traced = self.timeline.map(|(path, timeline)| (path, timeline.finish()));
        drawn.into_iter().chain(traced).try_for_each(|(path, result)| result.map_err(|it| cannot_write(&path, it)))
    }
}
