//! Prints the tokens of each task, and their totals.

use super::conversation::Tokens;

pub struct Row {
    pub name: &'static str,
    pub direct: Tokens,
    pub scripted: Tokens,
}

pub fn print(rows: &[Row]) {
    let total = Row { name: "All", direct: sum(rows, |row| row.direct), scripted: sum(rows, |row| row.scripted) };
    let (direct_listing, scripted_listing) = (rows[0].direct.listing, rows[0].scripted.listing);
    let together = Row {
        name: "All, with each listing counted once",
        direct: Tokens { listing: direct_listing, ..total.direct },
        scripted: Tokens { listing: scripted_listing, ..total.scripted },
    };
    println!("Each task reads a listing: {direct_listing} tokens directly, and {scripted_listing} with scripts.\n");
    println!(
        "| Task | Direct results | Searches | Signatures | Script's result | Scripted, with its listing \
         | Fewer than direct | Without the direct listing |\n|---|---|---|---|---|---|---|---|"
    );
    for Row { name, direct, scripted } in rows.iter().chain([&total, &together]) {
        let Tokens { listing, searches, signatures, results, .. } = scripted;
        let read = listing + searches + signatures + results;
        let [with, without] = [direct.listing + direct.results, direct.results].map(|it| it as f64 / read as f64);
        println!(
            "| {name} | {} | {searches} | {signatures} | {results} | {read} | {with:.1}x | {without:.1}x |",
            direct.results
        );
    }
    println!("\n| Task | Direct calls | Tokens written | Scripted calls | Tokens written |\n|---|---|---|---|---|");
    for Row { name, direct, scripted } in rows.iter().chain([&total]) {
        println!("| {name} | {} | {} | {} | {} |", direct.calls, direct.written, scripted.calls, scripted.written);
    }
}

fn sum(rows: &[Row], way: fn(&Row) -> Tokens) -> Tokens {
    rows.iter().map(way).fold(Tokens::default(), |sum, more| Tokens {
        listing: sum.listing + more.listing,
        searches: sum.searches + more.searches,
        signatures: sum.signatures + more.signatures,
        results: sum.results + more.results,
        written: sum.written + more.written,
        calls: sum.calls + more.calls,
    })
}
