import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

TOP = Path(__file__).parents[3]
NEOVIM = TOP / ".venv-editors/neovim/bin/nvim"


@pytest.mark.skipif(not NEOVIM.exists(), reason="Neovim is not installed: tests/editors/install")
def test_a_session_in_neovim(shop, tmp_path):
    totals = shop.root / "models/totals.sql"
    totals.write_bytes(b"\xef\xbb\xbf" + totals.read_bytes().replace(b"\n", b"\r\n"))
    shop.write({"models/everything.sql": "select * from {{ ref('orders') }}\n"})
    shop.run("build")
    homes = {f"XDG_{kind}_HOME": str(tmp_path / kind) for kind in ("CONFIG", "DATA", "STATE")}
    env = os.environ | homes | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    script = [Path(__file__).with_name("session.lua"), TOP / "editors/neovim/sqlmill.lua"]

    ran = subprocess.run(
        [NEOVIM, "--headless", "--clean", "-n", "-l", *script], cwd=shop.root, env=env, capture_output=True, text=True
    )

    assert ran.returncode == 0, ran.stderr
    seen = json.loads((shop.root / "seen.json").read_text())
    assert (seen["message"], seen["marked"]) == ("Unknown column 'c.nme'. Did you mean 'c.name'?", "c.nme")
    assert seen["completions"] == ["customer_id", "name"]
    assert "In euros." in seen["hover"] and seen["defined"] == "amount"
    assert "'é😀' as face, c.name" in seen["compiled"] and '"analytics"."orders"' in seen["compiled"]
    assert "| 1 | 3.5 |" in " ".join(seen["rows"].split())
    everything = "select\n    order_id,\n    customer_id,\n    euros\nfrom {{ ref('sales') }}\n"
    assert (shop.root / "models/everything.sql").read_text() == everything
    assert totals.read_bytes().startswith(b"\xef\xbb\xbfwith spent as (\r\n    select customer_id, sum(euros)")
    assert not (shop.root / "models/orders.sql").exists()
    shop.run("build")
    assert shop.column("select sum(euros) from analytics.sales") == [4.0]
