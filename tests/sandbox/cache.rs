//! The compile cache: what is reused, its size, and `greentic cache`.

use std::fs::{File, FileTimes};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use serde_json::json;

use crate::support::{Project, guest};

fn cache_entries(project: &Project) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(project.home().join("cache/components")).unwrap();
    entries.map(|entry| entry.unwrap().path()).collect()
}

fn greet(project: &Project) {
    project.call(&guest("typed"), "greet", json!({"name": "Ada"}), &[]).ok().prints("Hello, Ada");
}

#[test]
fn a_sound_cache_entry_is_reused_and_a_damaged_or_foreign_one_is_a_miss() {
    use std::os::unix::fs::{MetadataExt, PermissionsExt};
    let project = Project::with_cold_cache();
    greet(&project);
    let entries = cache_entries(&project);
    assert_eq!(entries.len(), 2, "the code and the tool list");
    let is_replaced = |damage: &dyn Fn(&PathBuf)| {
        // Held open, so that a replacement cannot be given the same inode.
        let old: Vec<_> =
            entries.iter().inspect(|entry| damage(entry)).map(|entry| std::fs::File::open(entry).unwrap()).collect();
        greet(&project);
        old.iter().map(|file| file.metadata().unwrap().nlink() == 0).collect::<Vec<_>>()
    };
    let rewrite = |entry: &PathBuf, change: fn(&mut Vec<u8>)| {
        let mut bytes = std::fs::read(entry).unwrap();
        change(&mut bytes);
        std::fs::write(entry, bytes).unwrap();
    };
    assert_eq!(is_replaced(&|_| ()), [false; 2]);
    assert_eq!(is_replaced(&|entry| rewrite(entry, |bytes| bytes.truncate(3))), [true; 2]);
    assert_eq!(is_replaced(&|entry| rewrite(entry, |bytes| *bytes.iter_mut().rev().nth(300).unwrap() ^= 1)), [true; 2]);
    assert_eq!(
        is_replaced(&|entry| std::fs::set_permissions(entry, PermissionsExt::from_mode(0o666)).unwrap()),
        [true; 2]
    );
}

#[test]
fn several_processes_share_one_cold_cache() {
    let project = Project::with_cold_cache();
    std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(|| greet(&project)))));
    assert_eq!(cache_entries(&project).len(), 2);
}

#[test]
fn a_home_that_cannot_be_written_stops_only_what_must_be_stored() {
    let project = Project::with_cold_cache();
    std::fs::write(project.home(), "a file where the folder should be").unwrap();
    greet(&project);
    project.greentic(&["allow", &guest("typed"), "--yes"]).exits(2).says("grants.json");
}

#[test]
fn a_compile_pushes_out_what_is_idle_or_past_the_cap() {
    let project = Project::with_cold_cache();
    let folder = project.home().join("cache/components");
    std::fs::create_dir_all(&folder).unwrap();
    let days_ago = |days: u32| SystemTime::now() - Duration::from_hours(24) * days;
    // The files are sparse, so they take no room on the disk.
    for (name, mebibytes, written, read) in
        [("old-but-used", 600, 90, 1), ("recent", 300, 2, 2), ("past-cap", 300, 3, 3)]
    {
        let file = File::create(folder.join(name)).unwrap();
        file.set_len(mebibytes << 20).unwrap();
        file.set_times(FileTimes::new().set_modified(days_ago(written)).set_accessed(days_ago(read))).unwrap();
    }
    greet(&project);
    assert_eq!(["old-but-used", "recent", "past-cap"].map(|name| folder.join(name).exists()), [true, true, false]);

    let idle = FileTimes::new().set_modified(days_ago(61)).set_accessed(days_ago(61));
    File::open(folder.join("recent")).unwrap().set_times(idle).unwrap();
    project.call(&guest("exec"), "find", json!({}), &[]).ok();
    assert_eq!(["old-but-used", "recent"].map(|name| folder.join(name).exists()), [true, false]);
}

#[test]
fn cleaning_deletes_our_entries_and_nothing_else() {
    let project = Project::with_cold_cache();
    project.greentic(&["cache", "clean"]).ok().says("Deleted 0 files");
    project.greentic(&["allow", &guest("typed"), "--yes"]).ok();
    greet(&project);
    let folder = PathBuf::from(project.greentic(&["cache", "dir"]).ok().stdout.trim_end());
    std::fs::write(folder.join("notes.txt"), "not ours").unwrap();
    project.greentic(&["cache", "clean"]).ok().says("Deleted 2 files");
    let left: Vec<_> = std::fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    assert_eq!(left, ["notes.txt"]);
    assert!(project.home().join("config/grants.json").exists());
    greet(&project);
}
