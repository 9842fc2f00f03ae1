"""Metadata in `--json` output."""

import json

RTTTL = "Lantern:d=4,o=5,b=120:c,d,e,f,g,a,g,e,c,e,g,a,f,d,g,c"
METADATA = {"latitude": 51.507351, "nested": {"values": [1e-7, 0.123456789], "metadata": 2.00049}}


def test_json_output_has_the_exact_metadata(run_cli, run_json, music_directory):
    path = music_directory.write_file("tune.rtttl", RTTTL)
    [add_record] = run_json("add", path, "--metadata", json.dumps(METADATA))
    records = [
        *run_json("list"),
        *run_json("show", add_record["id"]),
        run_json("search", path)[0]["results"][0],
    ]
    assert [record["metadata"] for record in records] == [METADATA] * 3
