//! The four-letter words: which there are, and on which thread each is answered.

mod answers;
mod listings;

use std::sync::Arc;
use std::{fmt, io};

use crossbeam_channel::{Receiver, bounded, unbounded};

use super::facts::Facts;
use super::text::Text;
use crate::net::{Word, WordHandler};
use crate::{critical, warn_limited};

/// A caller behind this many listings would wait for seconds on a large server.
const MAX_WAITING_SLOW_WORDS: usize = 64;

type Render = fn(&Facts, &Word, &mut Text) -> fmt::Result;

/// Probes never wait behind a listing, or for the disk.
enum Lane {
    /// Answered by the selector.
    Constant(&'static str),
    Quick(Render),
    Slow(Render),
}

fn lane(word: &str) -> Option<Lane> {
    Some(match word {
        "ruok" => Lane::Constant("imok"),
        "isro" => Lane::Constant("rw"),
        "srvr" => Lane::Quick(answers::srvr),
        "mntr" => Lane::Quick(answers::mntr),
        "envi" => Lane::Quick(answers::envi),
        "hash" => Lane::Quick(answers::hash),
        "gtmk" | "stmk" => Lane::Quick(answers::trace_mask),
        "srst" => Lane::Quick(answers::srst),
        "crst" => Lane::Quick(answers::crst),
        "conf" => Lane::Slow(answers::conf),
        "dirs" => Lane::Slow(answers::dirs),
        "stat" => Lane::Slow(answers::stat),
        "cons" => Lane::Slow(listings::cons),
        "dump" => Lane::Slow(listings::dump),
        "wchs" => Lane::Slow(listings::wchs),
        "wchc" => Lane::Slow(listings::wchc),
        "wchp" => Lane::Slow(listings::wchp),
        _ => return None,
    })
}

pub fn start(facts: &Arc<Facts>) -> io::Result<WordHandler> {
    // A word keeps its connection until it is answered, so the limits on connections bound this queue.
    let (quick, quick_queue) = unbounded();
    let (slow, slow_queue) = bounded(MAX_WAITING_SLOW_WORDS);
    for (name, queue) in [("QuickWords", quick_queue), ("SlowWords", slow_queue)] {
        let facts = Arc::clone(facts);
        critical::spawn(name, move || answer_all(&facts, &queue))?;
    }
    let facts = Arc::clone(facts);
    Ok(Arc::new(move |word: Word| {
        let (connection, name) = (word.connection, &word.word);
        let answer = |text: &str| facts.net.answer(connection, text.into());
        match lane(name) {
            None => answer(""),
            Some(_) if !facts.config().whitelist.allows(name) => {
                warn_limited!("refusing {name}: it is not in 4lw.commands.whitelist");
                answer(&format!("{name} is not executed because it is not in the whitelist.\n"));
            }
            Some(Lane::Constant(text)) => answer(text),
            Some(Lane::Quick(render)) => _ = quick.send((word, render)),
            Some(Lane::Slow(render)) => {
                if let Err(refused) = slow.try_send((word, render)) {
                    let name = refused.into_inner().0.word;
                    warn_limited!("refusing {name}: {MAX_WAITING_SLOW_WORDS} listings are already waiting");
                    answer(&format!("{name} is not executed because too many words are waiting.\n"));
                }
            }
        }
    }))
}

fn answer_all(facts: &Facts, queue: &Receiver<(Word, Render)>) {
    for (word, render) in queue {
        let mut answer = Text::default();
        render(facts, &word, &mut answer).expect("memory takes all that is written to it");
        facts.net.answer(word.connection, answer.into_bytes());
    }
}
