// This package keeps its types apart from its scripts, where an import by path does not find them.
declare module "*/@bjorn3/browser_wasi_shim/dist/index.js" {
  export * from "@bjorn3/browser_wasi_shim";
}
