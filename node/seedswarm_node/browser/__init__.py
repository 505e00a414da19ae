"""The node's shell for a browser.

On the owner's machine, `runtime` fetches Pyodide and `bundle` puts together what a tab is sent. In the tab, the page
(static/join.js) starts one Web Worker for the `node`, and a sandboxed one for each `worker`.
"""
