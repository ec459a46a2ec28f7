"""The page as the binary serves it, with tiny models."""

import re

from playwright.sync_api import expect

SHORT_AND_GREEDY = ("-n", 12, "--temp", 0, "-t", 1)


def test_depth_overflow_and_key(visit, serving, oracles):
    with serving(oracles / "ouro", "-c", 256, "--api-key", "secret", *SHORT_AND_GREEDY) as server:
        chat = visit(server.url)
        chat.give_key("secret")
        chat.page.get_by_label("Depth").select_option("2")
        chat.configure({"Exit threshold": "1"})
        chat.ask("Hello")
        expect(chat.reply).to_contain_text(re.compile(r"\d\stokens/s.*depth\s2$"))

        chat.page.get_by_label("Depth").select_option("3")
        chat.retry()
        expect(chat.reply).to_contain_text(re.compile(r"depth\s3$"))

        chat.ask("word " * 500)
        expect(chat.reply).to_contain_text("the context holds 256")


def test_an_image_reaches_the_model(visit, serving, oracles):
    folder = oracles / "glm5v"
    with serving(folder, "--mmproj", folder / "mmproj-glm5v.gguf", *SHORT_AND_GREEDY) as server:
        chat = visit(server.url)
        expect(chat.page.locator("#model-facts")).to_contain_text(re.compile(r"sees\simages"))
        prompt_tokens = []
        for name in ("84x56.png", "330x250.png"):
            chat.new_chat()
            chat.page.locator("input[type=file]").set_input_files(folder / name)
            chat.ask("Describe it")
            expect(chat.reply).to_contain_text("tokens/s")
            timings = chat.saved_messages()[-1]["timings"]
            prompt_tokens.append(timings["prompt_n"] + timings["cache_n"])
        assert prompt_tokens[0] < prompt_tokens[1]


def test_the_picker_offers_the_chat_models_and_loads_one_on_demand(
    visit, serving, oracles, tmp_path, monkeypatch
):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / ".downloads"))
    for name in ("bert", "llama", "ouro"):
        (tmp_path / name).symlink_to(oracles / name)
    with serving(None, "--models-dir", tmp_path, *SHORT_AND_GREEDY) as server:
        chat = visit(server.url)
        picker = chat.page.get_by_role("combobox", name="Model")
        expect(picker.locator("option")).to_have_text(["llama", "ouro"])
        picker.select_option("ouro")
        statuses = {model["status"]["value"] for model in server.call("/v1/models")[1]["data"]}
        assert statuses == {"unloaded"}
        chat.ask("Hello")
        expect(chat.reply.locator(".speed")).to_contain_text(re.compile(r"^ouro.*depth"))

        chat.reload()
        expect(picker).to_have_value("ouro")
        expect(chat.page.get_by_label("Depth")).to_be_visible()
        picker.select_option("llama")
        chat.retry()
        expect(chat.reply.locator(".speed")).to_contain_text(re.compile("^llama"))
        expect(chat.page.get_by_label("Depth")).to_be_hidden()
        assert re.search(r"^[1-9]\d* of [\d,]+ tokens$", chat.page.inner_text("#context-text"))
