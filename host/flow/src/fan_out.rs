//! `for_each`: one call for each item of a list, a few at a time, with the results in order.

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use greentic_catalog::Failure;
use serde::Deserialize;

use crate::data::Data;
use crate::engine::Context;
use crate::mapping::Mapping;
use crate::nodes::Action;
use crate::reader::{Reader, Spot};
use crate::run::over_limit;
use crate::state::{Halt, Item, Progress, Record, Resume, Scope, invalid};

const MAX_ITEMS: usize = 100_000;
const DEFAULT_CONCURRENCY: u64 = 8;
const MAX_CONCURRENCY: u64 = 64;

pub(crate) struct FanOut {
    items: Mapping,
    concurrency: usize,
    on_error: OnError,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum OnError {
    #[default]
    Fail,
    /// The item's place in the results holds `{ok: false, error}`.
    Continue,
}

impl FanOut {
    /// Also brings the item's name into scope, for the rest of the node.
    pub(crate) fn read<'a>(reader: &mut Reader<'a>, at: &Spot<'a>) -> Option<Self> {
        let is_long = at.value.is_object() && at.value.get("$literal").is_none();
        let list = match is_long {
            true => reader
                .keys(at, &["items", "as", "concurrency", "on_error"])
                .and_then(|()| reader.required(at, &["items"])),
            false => Some(at.clone()),
        };
        let items = list.as_ref().and_then(|list| Mapping::read(reader, list));
        let name = at.get("as").and_then(|spot| {
            let name = reader.text(&spot)?;
            let is_word =
                name.starts_with(char::is_alphabetic) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            match is_word && reader.root(&[name.to_owned()]).is_none() && name != "index" {
                true => Some(name),
                false => reader.fail(
                    "invalid-value",
                    &spot,
                    format!("`{name}` cannot name the item"),
                    "choose a word that is no node and no root",
                ),
            }
        });
        reader.item = name.or(Some("item"));
        let concurrency = at.get("concurrency").and_then(|spot| reader.count(&spot, 1, MAX_CONCURRENCY));
        let on_error = at.get("on_error").and_then(|spot| reader.typed(&spot)).unwrap_or_default();
        let items = items?;
        if items.constant().is_some_and(|constant| !constant.is_array()) {
            let fix = "give a list, or a reference to one such as `in.cities` or \"{{prev.rows}}\"";
            return reader.fail("invalid-value", &list?, "`for_each` needs a list", fix);
        }
        Some(Self { items, concurrency: concurrency.unwrap_or(DEFAULT_CONCURRENCY) as usize, on_error })
    }

    pub(crate) async fn run(
        &self,
        context: Context<'_>,
        action: &Action,
        scope: Scope<'_>,
        resume: Option<Resume>,
    ) -> Result<Record, Halt> {
        let list = self.items.evaluate(scope)?;
        let count =
            list.list_length().ok_or_else(|| invalid(format!("`for_each` needs a list, not {}", list.kind())))?;
        if count > MAX_ITEMS {
            return Err(over_limit(
                format!("`for_each` has {count} items, and the limit is {MAX_ITEMS}"),
                "split the list",
            )
            .into());
        }
        let (mut items, mut reply) = match resume.map(|resume| (resume.pause.progress, resume.reply)) {
            Some((Progress::Items(items), reply)) => (items, Some(reply)),
            _ => ((0..count).map(|_| Item::Pending).collect(), None),
        };
        let (mut running, mut waiting_turn) = (FuturesUnordered::new(), 0..count.min(items.len()));
        let (mut failed, mut is_stopping, mut size): (Option<(usize, Failure)>, _, _) = (None, false, 0);
        loop {
            // Calls in flight are left to finish, since cancelling a write would leave its outcome unknown.
            while !is_stopping
                && running.len() < self.concurrency
                && let Some(position) = waiting_turn.next()
            {
                let resume = match (std::mem::replace(&mut items[position], Item::Pending), &reply) {
                    (Item::Pending, _) => None,
                    (Item::Paused(pause), _) if pause.waiting.approval.is_some() => {
                        reply = None;
                        Some(Resume { pause: *pause, reply: Default::default() })
                    }
                    (Item::Paused(pause), Some(_)) => reply.take().map(|reply| Resume { pause: *pause, reply }),
                    (settled, _) => {
                        is_stopping = matches!(settled, Item::Paused(_));
                        items[position] = settled;
                        continue;
                    }
                };
                let item = list.get(&position.to_string()).unwrap_or_default();
                context.turn.step().await?;
                running.push(async move {
                    let scope = Scope { item: Some((&item, position)), ..scope };
                    (position, action.call(context, scope, resume).await)
                });
            }
            let Some((position, result)) = running.next().await else { break };
            let output = match result {
                Ok(record) => record.output(),
                Err(Halt::Failed(failure)) if self.on_error == OnError::Continue => {
                    Record::failed(&failure, context.call.caller.reader()).output()
                }
                Err(Halt::Failed(failure)) => {
                    is_stopping = true;
                    failed = failed.filter(|(first, _)| *first < position).or(Some((position, failure)));
                    continue;
                }
                Err(Halt::Paused(pause)) => {
                    (items[position], is_stopping) = (Item::Paused(pause), true);
                    continue;
                }
            };
            output.weigh(&mut size)?;
            items[position] = Item::Done(output);
        }
        if let Some((position, failure)) = failed {
            return Err(failure.prefixed(&format!("item {position}")).into());
        }
        match items.iter_mut().find_map(|item| if let Item::Paused(pause) = item { Some(pause) } else { None }) {
            Some(first) => Err(Halt::pause(first.hand_up(&[])?, Progress::Items(items))),
            None => {
                let results = items
                    .into_iter()
                    .filter_map(|item| if let Item::Done(output) = item { Some(output) } else { None });
                Ok(Record::of(Data::list(results)))
            }
        }
    }
}
