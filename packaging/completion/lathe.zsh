#compdef lathe
# Completion for lathe. The program suggests the words, from the flags that it really has.
_lathe() {
  local -a lines suggestions
  local line result=1
  lines=("${(@f)$(${(Q)${~words[1]}} __complete "${(@Q)words[2,CURRENT-1]}" "${(Q)PREFIX}" 2>/dev/null)}")
  for line in "${(@)lines[2,-1]}"; do
    line=${line//:/\\:}
    suggestions+=("${${line%$'\t'}/$'\t'/:}")
  done
  _describe lathe suggestions && result=0

  compset -P 1 '--*='
  case $lines[1] in
    files) _files && result=0 ;;
    folders) _files -/ && result=0 ;;
  esac
  return result
}

# In a folder of $fpath this file is the function's body; anywhere else it is a script.
if [[ $funcstack[1] == _lathe ]]; then
  _lathe "$@"
else
  compdef _lathe lathe
fi
