fn main() {
    println!("cargo::rustc-link-arg=-z");
    println!("cargo::rustc-link-arg=stack-size={}", 512 << 10);
}
