//! `zkd start`: runs the server in the background, and returns once it serves.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::{Child, Command, ExitCode};

use super::process::ServerProcess;
use super::{options_with_pid_file, pid_file, say};
use crate::config::Config;
use crate::logging::Escaped;
use crate::tools::{Usage, fail, split_properties};

const USAGE: Usage = Usage {
    synopsis: "zkd start [-Dkey=value]... [--pid-file FILE] --log-file FILE CONFIG",
    about: "Runs the server in the background. Exits with 0 once it serves clients, and with 1 if it does not.",
};

/// The option of `zkd serve` that makes it leave the terminal, and write to its stdin once it serves.
/// Stdin is the one descriptor that a child can be handed without `unsafe`, and that the server has no use for.
pub const DETACH_OPTION: &str = "detach";

/// The end of the log is where a failed server says why.
const LOG_LINES_SHOWN: usize = 10;

enum Failure {
    AlreadyRunning(ServerProcess),
    PidFile(io::Error),
    /// With the lines that say why.
    NotStarted(Vec<String>),
}

fn not_started(why: String) -> Failure {
    Failure::NotStarted(vec![why])
}

pub fn main(args: &[String]) -> ExitCode {
    let (flags, args) = split_properties(args);
    let mut options = options_with_pid_file();
    options.optopt("", "log-file", "where the log goes; it is emptied first", "FILE");
    let matches = match USAGE.parse(&mut options, args) {
        Ok(matches) => matches,
        Err(status) => return status,
    };
    let ([config_file], Some(log_file)) = (&matches.free[..], matches.opt_str("log-file")) else {
        return USAGE.mistake("expected --log-file and one configuration file");
    };
    let config_file = Path::new(config_file);

    say("Starting zookeeper ... ");
    let outcome = checked_config(config_file, &flags).and_then(|config| {
        let data_dir = &config.storage.data_dir;
        let pid_file = pid_file(&matches, data_dir);
        Launch { flags: &flags, config_file, data_dir, pid_file: &pid_file, log_file: log_file.as_ref() }
            .run()
    });
    match outcome {
        Ok(()) => {
            say("STARTED\n");
            return ExitCode::SUCCESS;
        }
        Err(Failure::AlreadyRunning(server)) => say(&format!("already running as process {}.\n", server.pid)),
        Err(Failure::PidFile(error)) => {
            say("FAILED TO WRITE PID\n");
            return fail(1, error);
        }
        Err(Failure::NotStarted(lines)) => {
            say("FAILED TO START\n");
            lines.iter().for_each(|line| eprintln!("{}", Escaped(line)));
        }
    }
    ExitCode::FAILURE
}

fn checked_config(path: &Path, flags: &[String]) -> Result<Config, Failure> {
    let config = Config::load(path, flags).map_err(|error| {
        let warnings = error.warnings.iter().map(|line| format!("warning: {line}"));
        Failure::NotStarted(
            warnings.chain(error.problems.iter().map(|line| format!("error: {line}"))).collect(),
        )
    })?;
    // Checked here as well as in the server, since writing the pid file would make the directory.
    let dirs = [config.storage.snap_dir(), config.storage.log_dir()];
    match dirs.iter().find(|dir| !config.storage.autocreate_dirs && !dir.is_dir()) {
        Some(dir) => Err(not_started(format!(
            "ZooKeeper data directory is missing at {}; fix the path, or run zkServer-initialize.sh",
            dir.display()
        ))),
        None => Ok(config),
    }
}

struct Launch<'a> {
    flags: &'a [String],
    config_file: &'a Path,
    data_dir: &'a Path,
    pid_file: &'a Path,
    log_file: &'a Path,
}

impl Launch<'_> {
    fn run(&self) -> Result<(), Failure> {
        let pid_file = self.claim_pid_file()?;
        let outcome = self.spawn_and_wait(&pid_file);
        if outcome.is_err() {
            let _ = fs::remove_file(self.pid_file);
        }
        outcome
    }

    /// The lock on the file keeps two starts at once from overwriting each other's pid.
    fn claim_pid_file(&self) -> Result<File, Failure> {
        let mut file =
            create(self.pid_file, File::options().read(true).write(true)).map_err(Failure::PidFile)?;
        // Where the file system has no locks, the start goes ahead without.
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            return Err(not_started("another start of this server is under way".to_owned()));
        }
        let mut pid = Vec::new();
        file.read_to_end(&mut pid).map_err(Failure::PidFile)?;
        match ServerProcess::find(&String::from_utf8_lossy(&pid), self.config_file, self.data_dir) {
            Ok(None) => Ok(file),
            Ok(Some(server)) => Err(Failure::AlreadyRunning(server)),
            Err(error) => Err(not_started(error.to_string())),
        }
    }

    fn spawn_and_wait(&self, pid_file: &File) -> Result<(), Failure> {
        let (mut server, mut ready) = self.spawn().map_err(|error| not_started(error.to_string()))?;
        let pid = server.id().to_string();
        if let Err(error) = pid_file.set_len(0).and_then(|()| pid_file.write_all_at(pid.as_bytes(), 0)) {
            // A server that `stop` cannot find is worse than none.
            let _ = server.kill().and_then(|()| server.wait());
            return Err(Failure::PidFile(error));
        }
        // However long recovery takes: the pipe either brings a byte or closes as the server ends.
        if ready.read_exact(&mut [0]).is_ok() {
            return Ok(());
        }
        let status = server.wait().map_or_else(|error| error.to_string(), |status| status.to_string());
        let heading = format!("The server ended ({status}). The end of {}:", self.log_file.display());
        Err(Failure::NotStarted([vec![heading], last_lines(self.log_file)].concat()))
    }

    fn spawn(&self) -> io::Result<(Child, io::PipeReader)> {
        // Appending lets logrotate's copytruncate work.
        let log = create(self.log_file, File::options().append(true))?;
        if log.metadata()?.is_file() {
            log.set_len(0)?;
        }
        let (ready, tell_ready) = io::pipe()?;
        let server = Command::new(std::env::current_exe()?)
            .arg("serve")
            .args(self.flags.iter().map(|flag| format!("-D{flag}")))
            .arg(format!("--{DETACH_OPTION}"))
            .arg(std::path::absolute(self.config_file)?)
            .stdin(tell_ready)
            .stdout(log.try_clone()?)
            .stderr(log)
            .spawn()?;
        Ok((server, ready))
    }
}

/// Opens `path`, making it and its directory if need be.
fn create(path: &Path, options: &mut fs::OpenOptions) -> io::Result<File> {
    let made = path.parent().map_or(Ok(()), fs::create_dir_all);
    let opened = made.and_then(|()| options.create(true).open(path));
    opened.map_err(|error| io::Error::other(format!("cannot write {}: {error}", path.display())))
}

fn last_lines(log_file: &Path) -> Vec<String> {
    let file = Some(log_file).filter(|path| path.is_file()).and_then(|path| File::open(path).ok());
    let mut lines: Vec<_> =
        file.into_iter().flat_map(|f| BufReader::new(f).lines().map_while(Result::ok)).collect();
    lines.split_off(lines.len().saturating_sub(LOG_LINES_SHOWN))
}
