# Completion for lathe. The program suggests the words, from the flags that it really has.
function __lathe_suggest
    set -l words (commandline --current-process --tokenize --cut-at-cursor)
    set -l typed (commandline --current-token --cut-at-cursor | string unescape)
    set -l program (string replace --regex '^~/' $HOME/ -- $words[1])
    $program __complete $words[2..] "$typed" 2>/dev/null
end

complete --command lathe --no-files --arguments '(__lathe_suggest)[2..]'
complete --command lathe --condition 'not contains nothing (__lathe_suggest)[1]' --force-files
