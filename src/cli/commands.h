#pragma once

#include <CLI/CLI.hpp>
// Each function adds one subcommand, whose callback does the work and throws `Error` if it fails.
namespace lathe::cli {

// Thrown by a command that did its work and has already said why the answer is no.
struct Rejected {};

void add_run(CLI::App& app);
void add_serve(CLI::App& app);
void add_embed(CLI::App& app);
void add_bench(CLI::App& app);
void add_perplexity(CLI::App& app);
void add_gate(CLI::App& app);
void add_eval(CLI::App& app);
void add_convert(CLI::App& app);
void add_pack(CLI::App& app);
void add_verify(CLI::App& app);
void add_pull(CLI::App& app);
void add_list(CLI::App& app);
void add_rm(CLI::App& app);
void add_inspect(CLI::App& app);
void add_tokenize(CLI::App& app);
void add_completion(CLI::App& app);

}  // namespace lathe::cli
