"""Counters and gauges, pushed or pulled from a real Prometheus."""

import http.server
import json
import subprocess
import threading
import time

import pytest
from broker import free_port, wait_until
from clockwork import Clockwork
from manual import Reader, all_needing
from programs import servers
from support import gist, standing

ECC, XID = "DCGM_FI_DEV_ECC_DBE_VOL_TOTAL", "DCGM_FI_DEV_XID_ERRORS"


@pytest.mark.parametrize(
    ("metric", "readings", "cause"),
    [
        (ECC, [4, 4, 4], "unattributed"),
        (ECC, [4, 4, 5], "gpu/memory"),
        (ECC, [4, 0, 0], "unattributed"),
        (ECC, [4, 0, 1], "gpu/memory"),
        (ECC, [0, 0, 9223372036854775794], "unattributed"),
        (XID, [79, 79, 79], "unattributed"),
        (XID, [119, 119, 79], "gpu/fell_off_bus"),
        (XID, [79, 79, 0], "unattributed"),
        (XID, [0, 0, 63], "unattributed"),
        ("node_infiniband_link_downed_total", [1, 1, 2], "network/link"),
        ("DCGM_FI_DEV_THERMAL_VIOLATION", [0, 10**9, 10**10], "unattributed"),
    ],
)
def test_only_a_change_during_the_job_counts(extractor, metric, readings, cause):
    live = Clockwork(extractor)
    live.send(0, "scheduler", {"workload": "1", "state": "running", "nodes": "n1"})
    for step, value in enumerate(readings):
        labels = {"gpu": "0", "err_code": str(value)}
        live.send(100 + 15 * step, "metrics", {"host": "n1", "metric": metric, "value": value, "labels": labels})
    live.send(140, "scheduler", {"workload": "1", "state": "failed"})
    assert gist(live.verdicts[0])[1] == cause


def test_a_rise_across_days_of_silence_is_not_dated_to_the_job(extractor):
    live = Clockwork(extractor)
    live.send(-3 * 86400, "metrics", {"host": "n1", "metric": ECC, "value": 0})
    live.send(0, "scheduler", {"workload": "1", "state": "running", "nodes": "n1"})
    live.send(130, "metrics", {"host": "n1", "metric": ECC, "value": 1})
    assert gist(live.send(140, "scheduler", {"workload": "1", "state": "failed"})[0])[1] == "unattributed"


@pytest.mark.cluster
def test_prometheus_is_waited_for_and_a_change_during_the_collectors_absence_is_found(pipeline, tmp_path):
    readings, scrapes = {XID: 0}, []

    class Exporter(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            scrapes.append(readings[XID])
            self.send_response(200)
            self.end_headers()
            self.wfile.write(
                f'{XID}{{gpu="3",Hostname="n2"}} {readings[XID]}\nDCGM_FI_DEV_FB_USED{{Hostname="n2"}} 5\n'.encode()
            )

        def log_message(self, *_):
            pass

    exporter, port = http.server.HTTPServer(("127.0.0.1", 0), Exporter), free_port()
    threading.Thread(target=exporter.serve_forever, daemon=True).start()
    target = {
        "job_name": "gpus",
        "scrape_interval": "500ms",
        "static_configs": [{"targets": [f"127.0.0.1:{exporter.server_port}"]}],
    }
    (tmp_path / "prometheus.yml").write_text(json.dumps({"scrape_configs": [target]}))
    collect = [
        "collect prometheus",
        "--url",
        f"http://127.0.0.1:{port}",
        "--interval",
        1,
        "--state",
        tmp_path / "state",
    ]
    pipeline.worker()
    pipeline.produce("scheduler", [{"workload": "1", "state": "running", "nodes": "n2", "time": time.time() - 60}])
    collector = pipeline.start(*collect)
    wait_until(lambda: "Cannot reach Prometheus" in collector.log.read_text(), collector.log.read_text)
    prometheus = subprocess.Popen(
        [servers() / "prometheus", f"--web.listen-address=127.0.0.1:{port}"], cwd=tmp_path, stderr=subprocess.DEVNULL
    )
    try:
        wait_until(lambda: pipeline.consume("metrics"), collector.log.read_text)
        collector.kill()
        for value in (79, 154):  # the second hides the first from anyone who asks only for the present value
            readings[XID] = value
            wait_until(lambda value=value: scrapes.count(value) > 1, "a scrape")
        pipeline.start(*collect)
        verdict = standing(pipeline.wait_for(lambda revisions: True))[0]
        [command] = all_needing("prometheus")
        Reader(pipeline, {"prometheus:9090": f"127.0.0.1:{port}"}).type(command)
    finally:
        prometheus.kill()
        prometheus.wait()
        exporter.shutdown()
    assert gist(verdict) == ("running", "gpu/fell_off_bus", ["n2"], [])
    assert {json.loads(each["payload"])["metric"] for each in pipeline.consume("metrics")} == {XID}
