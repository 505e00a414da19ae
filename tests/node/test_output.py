"""What a supervised node's objective prints."""

import logging

from seedswarm_node.supervised.output import FILE, LOGGED_LINES, SILENT_SECONDS, Output


def test_a_flood_goes_to_a_file_while_warnings_and_last_words_are_logged(tmp_path, caplog):
    caplog.set_level(logging.INFO, "seedswarm")
    output, lines = Output("anchor", tmp_path), [f"step {number}" for number in range(1000)]
    for first in range(0, 1000, 10):
        output.printed("\n".join(lines[first : first + 10]), now=first)
    output.warn("a worker crashed")
    *first_lines, notice, warning = caplog.messages
    assert first_lines == [f"anchor: {line}" for line in lines[:LOGGED_LINES]]
    assert str(tmp_path / FILE) in notice and warning == "anchor: a worker crashed"
    assert (tmp_path / FILE).read_text().splitlines() == lines[LOGGED_LINES:]
    output.show_last()
    assert caplog.messages[-1] == "anchor: step 999"
    output.printed("news", now=1000 + SILENT_SECONDS)
    assert caplog.messages[-1] == "anchor: news"
