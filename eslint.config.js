import js from "@eslint/js";
import globals from "globals";

const DASHBOARD = "coordinator/seedswarm_coordinator/dashboard/static/*.js";
const BROWSER_NODE = "node/seedswarm_node/browser/static/*.js";

export default [
  // Python's packages bring scripts of their own.
  { ignores: [".*/", "dist/", "runs/"] },
  js.configs.recommended,
  { files: [DASHBOARD], languageOptions: { globals: { ...globals.browser, Plotly: "readonly" } } },
  { files: [BROWSER_NODE], languageOptions: { globals: { ...globals.browser, ...globals.worker } } },
];
