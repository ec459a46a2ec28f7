#include "cli/guard_flags.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <string_view>

#include "base/error.h"
#include "base/strings.h"
#include "base/text_file.h"
#include "flags/value_flags.h"

namespace lathe::cli {
namespace {

// Errors never quote an item, which may be a key.
std::string checked_item(std::string_view item, std::string_view source) {
  item = trimmed(item, " \t");
  if (item.empty()) fail<UsageError>("{} has an empty value", source);
  if (std::ranges::any_of(item, [](char byte) { return byte < ' ' || byte > '~'; })) {
    fail<UsageError>("{} must be printable ASCII, as an HTTP header is", source);
  }
  return std::string(item);
}

std::vector<std::string> items_of(const std::vector<std::string>& lists, std::string_view flag) {
  std::vector<std::string> items;
  for (const std::string_view list : lists) {
    for (const auto item : split_at(list, ',')) items.push_back(checked_item(item, flag));
  }
  return items;
}

void read_key_file(const std::filesystem::path& path, std::vector<std::string>& keys) {
  const size_t before = keys.size();
  for_each_line(path, [&](std::string_view line, size_t number) {
    if (trimmed(line).starts_with('#')) return;
    keys.push_back(checked_item(line, fmt::format("line {} of {}", number, path.string())));
  });
  if (keys.size() == before) fail<UsageError>("{} holds no key; write one a line", path.string());
}

void check_host_name(const std::string& name) {
  const bool is_v6 = name.starts_with('[') && name.ends_with(']');
  if (is_v6 || name.find_first_of(":/* ") == std::string::npos) return;
  fail<UsageError>("--allowed-hosts takes names with no port or pattern, not '{}'", name);
}

// A browser sends a scheme and an authority, so anything else would never match.
void check_origin_form(const std::string& origin) {
  if (origin == "*" || origin == "localhost") return;  // llama-server's word for our default
  if (origin.ends_with("://*") && !origin.starts_with("http")) return;  // an application's pages
  const size_t scheme_end = origin.find("://");
  if (scheme_end != std::string::npos && scheme_end + 3 < origin.size() &&
      origin.find_first_of("/* ", scheme_end + 3) == std::string::npos) {
    return;
  }
  fail<UsageError>("--cors-origins takes * or origins such as https://example.org:3000, not '{}'",
                   origin);
}

}  // namespace

void GuardFlags::add_to(CLI::App& command) {
  const auto add_list_flag = [&](const char* flag, std::vector<std::string>& lists,
                                 const char* help) {
    return command.add_option(flag, lists, help)->allow_extra_args(false)->type_name("A,B");
  };
  const FlagGroup group(command, "Security and limits");
  add_list_flag("--api-key", keys_, "Keys, one of which a client must send");
  add_path_flag(command, "--api-key-file", key_file_, "A file of keys, one a line");
  command.add_flag("--share-cache", shares_cache_,
                   "Let all keys reuse, and so detect, each other's prompts and images");
  add_list_flag("--allowed-hosts", hosts_, "Further names by which clients reach the server");
  add_list_flag("--cors-origins", origins_, "Sites whose pages may use the server, or *");
  add_count_flag(command, "--max-body", body_mebibytes_, 1, 4096, "MiB in the body of a request");
  add_count_flag(command, "--max-connections", connections_, 1, 16384, "Open connections");
  add_count_flag(command, "--max-queue", queue_, 0, 1 << 20,
                 "Sequences that may wait for a place in the batch; 0 for any number");
  add_count_flag(command, "--timeout", timeout_seconds_, 1, 86400,
                 "Seconds for a request to arrive, or a client to take a write (-to)");
}

void GuardFlags::apply(server::ServerOptions& server, EngineOptions& engine) const {
  server.api_keys = items_of(keys_, "--api-key");
  if (!key_file_.empty()) read_key_file(key_file_, server.api_keys);
  server.shares_cache = shares_cache_;
  server.allowed_hosts = items_of(hosts_, "--allowed-hosts");
  for (const std::string& name : server.allowed_hosts) check_host_name(name);
  server.allowed_origins = items_of(origins_, "--cors-origins");
  for (const std::string& origin : server.allowed_origins) check_origin_form(origin);
  server.limits.body_bytes = body_mebibytes_ << 20;
  server.limits.connections = connections_;
  server.limits.transfer_time = std::chrono::seconds(timeout_seconds_);
  engine.queue_limit = queue_;
}

}  // namespace lathe::cli
