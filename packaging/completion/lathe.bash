# Completion for lathe. The program suggests the words, from the flags that it really has.
_lathe() {
  # bash also cuts the line at = and :, so the pieces that no space parts are joined again.
  local line=${COMP_LINE:0:COMP_POINT} words=() last=-1 piece
  for piece in "${COMP_WORDS[@]:0:COMP_CWORD+1}"; do
    if [[ $last -lt 0 || $line == [[:space:]]* ]]; then last=$((last + 1)); fi
    line=${line#"${line%%[![:space:]]*}"}
    words[last]+=${line:0:${#piece}}
    line=${line:${#piece}}
  done

  local kept=${words[last]%"$2"} from_disk word
  COMPREPLY=()
  {
    read -r from_disk
    while IFS=$'\t' read -r word _; do
      printf -v word %q "${word#"$kept"}"
      COMPREPLY+=("$word")
    done
  } < <("${1/#\~\//$HOME/}" __complete "${words[@]:1}" 2>/dev/null)

  if [[ $from_disk == folders ]]; then
    compopt -o dirnames
  elif [[ $from_disk == files ]]; then
    # bash offers files by itself only where there are no words.
    compopt -o default
    if [[ ${#COMPREPLY[@]} -gt 0 ]]; then
      while IFS= read -r word; do
        COMPREPLY+=("$word")
      done < <(compgen -f -- "$2")
    fi
  fi
}

complete -F _lathe lathe
