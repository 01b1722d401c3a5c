fn main() {
    // Growing memory costs a system call, so an ordinary call gets all the heap that it needs from the start.
    println!("cargo::rustc-link-arg=--initial-memory={}", 256 << 10);
    println!("cargo::rustc-link-arg=-z");
    println!("cargo::rustc-link-arg=stack-size={}", 64 << 10);
}
