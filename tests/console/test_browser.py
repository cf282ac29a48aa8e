def test_signing_in_and_out(console, page):
    console.open(page)
    page.get_by_role("button", name="Sign out").click()
    page.get_by_label("Token").wait_for()
    assert not [cookie for cookie in page.context.cookies() if "session" in cookie["name"]]
