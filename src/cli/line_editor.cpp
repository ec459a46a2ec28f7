#include "cli/line_editor.h"

#include <histedit.h>

#include <clocale>
#include <utility>

#include "base/error.h"
#include "base/utf8.h"
#include "cli/keyboard.h"
#include "cli/terminal_mode.h"
#include "text/grammar/char_set.h"

namespace lathe::cli {
namespace {

constexpr int kHistoryLength = 1000;
// libedit takes only keys, so a paste reaches it as Ctrl-^, which has no other use.
constexpr const wchar_t* kPasteKey = L"\x1E";

std::wstring to_wide(std::string_view text) {
  std::wstring wide;
  for (const char32_t code : grammar::characters_of(utf8::repair(text))) {
    if (code != 0) wide += static_cast<wchar_t>(code);
  }
  return wide;
}

std::string from_wide(std::wstring_view wide) {
  std::string text;
  for (const wchar_t code : wide) utf8::append(text, code);
  return text;
}

}  // namespace

// libedit draws through the locale, and containers often set none. This affects one thread only.
class Utf8Locale {
 public:
  Utf8Locale() : own_(newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr)), previous_(uselocale(own_)) {}
  Utf8Locale(const Utf8Locale&) = delete;
  Utf8Locale& operator=(const Utf8Locale&) = delete;
  ~Utf8Locale() {
    uselocale(previous_);
    if (own_ != nullptr) freelocale(own_);
  }

 private:
  locale_t own_;
  locale_t previous_;
};

class LineEditor::State {
 public:
  explicit State(FILE* screen)
      : screen_(screen),
        mode_(screen),
        history_(history_winit(), history_wend),
        editor_(el_init("lathe", stdin, screen, screen), el_end) {
    if (!history_ || !editor_) fail("libedit could not start");
    HistEventW event{};
    history_w(history_.get(), &event, H_SETSIZE, kHistoryLength);
    history_w(history_.get(), &event, H_SETUNIQUE, 1);
    EditLine* editor = editor_.get();
    el_wset(editor, EL_CLIENTDATA, this);
    el_wset(editor, EL_EDITOR, L"emacs");
    el_wset(editor, EL_PROMPT, prompt_of);
    el_wset(editor, EL_HIST, history_w, history_.get());
    el_wset(editor, EL_GETCFN, read_key);
    el_wset(editor, EL_ADDFN, L"lathe-paste", L"Insert the pasted text", insert_paste);
    el_wset(editor, EL_BIND, kPasteKey, L"lathe-paste", nullptr);
    el_wset(editor, EL_BIND, L"^I", L"ed-insert", nullptr);
    el_wset(editor, EL_BIND, L"^R", L"em-inc-search-prev", nullptr);
    el_wset(editor, EL_BIND, L"\\e[3~", L"ed-delete-next-char", nullptr);
    // Input stays raw during a reply too, or the terminal would cut long lines pasted ahead.
    el_wset(editor, EL_SETTY, L"-x", L"-icanon", L"-echo", L"-icrnl", L"-inlcr", nullptr);
    el_wset(editor, EL_SETTY, L"-d", L"-icrnl", L"-inlcr", nullptr);
  }

  bool was_interrupted() const { return interrupted_; }

  std::optional<std::string> read(std::string_view prompt) {
    prompt_ = to_wide(prompt);
    interrupted_ = false;
    take_redraw_request();
    el_resize(editor_.get());
    int length = 0;
    const wchar_t* line = el_wgets(editor_.get(), &length);
    if (line == nullptr || length <= 0) {
      std::fputc('\n', screen_);
      return interrupted_ ? std::optional<std::string>("") : std::nullopt;
    }
    std::wstring message(line, length);
    message.erase(message.find_last_not_of(L'\n') + 1);
    HistEventW event{};
    if (!message.empty()) history_w(history_.get(), &event, H_ENTER, message.c_str());
    return from_wide(message);
  }

 private:
  static State& of(EditLine* editor) {
    void* state = nullptr;
    el_wget(editor, EL_CLIENTDATA, &state);
    return *static_cast<State*>(state);
  }

  static const wchar_t* prompt_of(EditLine* editor) { return of(editor).prompt_.c_str(); }

  static int read_key(EditLine* editor, wchar_t* key) {
    using Kind = Keystroke::Kind;
    State& state = of(editor);
    Keystroke stroke = state.keyboard_.next();
    for (; stroke.kind == Kind::kRedraw; stroke = state.keyboard_.next()) {
      el_resize(editor);
      std::fputc('\r', state.screen_);
      el_wset(editor, EL_REFRESH);
    }
    state.interrupted_ = stroke.kind == Kind::kInterrupt;
    if (state.interrupted_ || stroke.kind == Kind::kClosed) return -1;
    const std::wstring text = to_wide(stroke.text);
    if (stroke.kind == Kind::kPaste) state.paste_ = text;
    *key = stroke.kind == Kind::kPaste ? kPasteKey[0] : text[0];
    return 1;
  }

  static unsigned char insert_paste(EditLine* editor, wint_t /*key*/) {
    const std::wstring text = std::exchange(of(editor).paste_, {});
    return el_winsertstr(editor, text.c_str()) == 0 ? CC_REFRESH : CC_ERROR;
  }

  FILE* screen_;
  Utf8Locale locale_;
  TerminalMode mode_;
  Keyboard keyboard_;
  std::wstring prompt_, paste_;
  bool interrupted_ = false;
  std::unique_ptr<HistoryW, void (*)(HistoryW*)> history_;
  std::unique_ptr<EditLine, void (*)(EditLine*)> editor_;
};

LineEditor::LineEditor(FILE* screen) : state_(std::make_unique<State>(screen)) {}

LineEditor::~LineEditor() = default;

std::optional<std::string> LineEditor::read(std::string_view prompt) {
  return state_->read(prompt);
}

bool LineEditor::was_interrupted() const { return state_->was_interrupted(); }

}  // namespace lathe::cli
