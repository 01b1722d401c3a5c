use futures::future::join_all;
use greentic_market::{DEFAULT_INDEXES, Index, Listing};
use greentic_runtime::Host;
use serde_json::json;

use super::add::dialogue::with_spinner;
use crate::grants::{GrantArgs, Workload};
use crate::{Exit, output};

const PAGE_SIZE: usize = 20;

/// Search the marketplace for APIs and MCP servers
#[derive(clap::Args)]
#[command(after_help = "Example:\n  greentic search weather forecast")]
pub(crate) struct Args {
    #[arg(required = true)]
    words: Vec<String>,
    /// Which twenty results to show
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    page: u16,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    indexes: IndexArgs,
    /// A bindings file, for its proxy and certificates
    #[arg(long, value_name = "FILE")]
    bindings: Vec<std::path::PathBuf>,
}

#[derive(clap::Args)]
pub(super) struct IndexArgs {
    /// An MCP Registry, or a list.json of descriptions, in place of the public ones
    #[arg(long, value_name = "URL", env = "GREENTIC_INDEX", value_delimiter = ' ', default_values = DEFAULT_INDEXES, hide_default_value = true)]
    index: Vec<String>,
}

impl IndexArgs {
    pub(super) fn open(&self, host: &Host) -> anyhow::Result<Vec<Index>> {
        self.index.iter().map(|url| Index::new(url, host.downloader(), host.home())).collect()
    }
}

pub(crate) async fn run(args: Args) -> anyhow::Result<Exit> {
    let host = Host::new(GrantArgs { bindings: args.bindings, ..GrantArgs::default() }.options(Workload::OneCall)?);
    let words: Vec<_> = args.words.iter().flat_map(|words| words.split_whitespace()).map(str::to_lowercase).collect();
    let indexes = args.indexes.open(&host)?;
    let results =
        with_spinner("Searching".to_owned(), join_all(indexes.iter().map(|index| index.search(&words)))).await;
    let (mut found, mut has_answer) = (Vec::new(), false);
    for (index, result) in indexes.iter().zip(results) {
        has_answer |= result.is_ok();
        // One index that is down hides no other.
        found.extend(
            result
                .inspect_err(|error| output::warning(format_args!("cannot search {}: {error:#}", index.url)))
                .unwrap_or_default(),
        );
    }
    found.sort_by_cached_key(|Listing { name, .. }| {
        let name = name.to_lowercase();
        (words.iter().filter(|word| !name.contains(*word)).count(), name.len(), name)
    });
    let (matches, start) = (found.len(), usize::from(args.page - 1) * PAGE_SIZE);
    let page: Vec<_> = found.into_iter().skip(start).take(PAGE_SIZE).collect();
    if args.json {
        output::json(&json!({"results": page, "matches": matches}));
    } else if has_answer {
        page.iter().for_each(print);
        output::note(match matches.saturating_sub(start + page.len()) {
            _ if page.is_empty() => {
                "Nothing was found\nhint: try fewer words, or add a service by its address".to_owned()
            }
            0 => "Add one with `greentic add NAME`".to_owned(),
            more => format!("{more} more: see --page {}. Add one with `greentic add NAME`", args.page + 1),
        });
    }
    Ok(if has_answer { Exit::Success } else { Exit::Failure })
}

/// Each field is kept to one line, so that no publisher can write a line of its own.
fn print(Listing { name, kind, publisher, version, description }: &Listing) {
    let one_line = |text: String| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let heading = one_line(format!("{name:.100} ({kind:.10} {version:.30}, by {publisher:.100})"));
    output::line(format!("{heading}\n  {:.110}", one_line(description.clone())));
}
