from tests.servers.databases import ENGINES


def test_every_capture_mode_fills_and_follows_every_engine(make_flow, capture):
    flow = make_flow(*capture, *ENGINES).start()
    flow.assert_following()
    flow.change(
        "UPDATE orders SET qty = 0 WHERE id < 5",
        "DELETE FROM orders WHERE id > 290",
        "INSERT INTO notes VALUES (9, '')",
    )
    flow.assert_following()
    assert flow.do("compare")["verdict"] == "match"
