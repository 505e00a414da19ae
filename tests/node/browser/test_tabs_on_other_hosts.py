"""A tab on another host: behind nginx with TLS under a prefix, as the guide sets it up, and over plain HTTP."""

import shlex
import shutil
import subprocess
from contextlib import contextmanager

import pytest

from benchmarks.shared.commands import wait_for
from benchmarks.shared.tab_driver import Tab, link_of
from support import blocks, run_text
from support.namespaces import namespaces, needs_namespaces
from support.pages import launched

pytestmark = [needs_namespaces, pytest.mark.slow]
NGINX = """
daemon off;
user root;
pid nginx.pid;
events {}
http {
  access_log access.log;
  server {
    listen 443 ssl;
    ssl_certificate cert.pem;
    ssl_certificate_key key.pem;
    LOCATION
  }
}
"""


@contextmanager
def browser_on(host, folder):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    (script := folder / "chromium").write_text(f'#!/bin/sh\nexec {shlex.join([*host, chromium])} "$@"\n')
    script.chmod(0o700)
    with launched("chromium", script) as browser:
        yield browser


@contextmanager
def nginx_on(host, folder):
    (location,) = blocks("docs/reference/browsers.md", "nginx")
    (folder / "nginx.conf").write_text(NGINX.replace("LOCATION", location))
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=10.77.0.1 -keyout key.pem -out cert.pem"
    subprocess.run(make.split(), cwd=folder, check=True, capture_output=True)
    with subprocess.Popen([*host, "nginx", "-p", folder, "-c", "nginx.conf", "-e", "error.log"]) as nginx:
        try:
            wait_for((folder / "nginx.pid").exists)
            yield
        finally:
            nginx.terminate()


def serve(shell, host, *words):
    shell.write("run.toml", run_text(30, objective="dimensions = 40, wait = 0.01"))
    return shell.start("serve", "run.toml", "--dir", "run", "--browser", "--wait-for", 1, *words, prefix=host)


def help_to_the_end(server, tab):
    tab.start("afar").reach("finished")
    assert tab.evaluations and len(tab.digest) == 64 and tab.digest in server.succeed()
    assert tab.errors == []


@pytest.mark.skipif(not shutil.which("nginx"), reason="needs nginx on the PATH")
def test_behind_nginx_with_tls_under_a_prefix(shell):
    with (
        namespaces(2) as (owner, volunteer),
        nginx_on(owner, shell.folder),
        browser_on(volunteer, shell.folder) as browser,
    ):
        server = serve(shell, owner, "--page-url", "https://10.77.0.1/swarm/")
        link = link_of(shell, server)
        assert link.startswith("https://10.77.0.1/swarm/join#")
        help_to_the_end(server, Tab(browser.new_context(ignore_https_errors=True), link))
    log = (shell.folder / "access.log").read_text()
    assert 'GET /swarm/swarm HTTP/1.1" 101' in log and " 404 " not in log and link[-32:] not in log


def test_over_plain_http_at_an_address_that_is_not_localhost(shell):
    with namespaces(2) as (owner, volunteer), browser_on(volunteer, shell.folder) as browser:
        server = serve(shell, owner, "--page", "0.0.0.0:7448")
        tab = Tab(browser.new_context(), link := link_of(shell, server))
        assert link.startswith("http://10.77.0.1:7448/join#") and not tab.page.evaluate("isSecureContext")
        help_to_the_end(server, tab)
