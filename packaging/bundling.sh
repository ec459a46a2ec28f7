# What the tarball and the wheel take from Debian's packages. The script that reads this sets `root`,
# the folder that it fills, and `stage`, one for notes.
command -v dpkg-query >/dev/null || { echo "$0 needs Debian or a relative of it" >&2; exit 1; }

# dpkg may know a file under /usr/lib by its older name under /lib.
note_package_of() {
  real=$(readlink -f "$1")
  owner=$(dpkg-query --search "$real" 2>/dev/null || dpkg-query --search "${real#/usr}" 2>/dev/null) ||
    { echo "$1 is from no Debian package, so its licence is unknown" >&2; exit 1; }
  echo "$owner" | sed '/^diversion /d; s/: .*//' >>"$stage/packages"
}

# bundle FILE FOLDER
bundle() {
  note_package_of "$1"
  mkdir -p "$root/$2"
  cp "$1" "$root/$2/"
}

bundle_fonts() {
  for font in DejaVuSans DejaVuSans-Bold DejaVuSansMono; do
    bundle "/usr/share/fonts/truetype/dejavu/$font.ttf" share/lathe/fonts
  done
}

# The package's own, since /etc/ssl also holds whatever this machine's owner has added.
bundle_certificates() {
  mkdir -p "$root/share/lathe"
  dpkg-query --listfiles ca-certificates | grep '/mozilla/.*\.crt$' | xargs -d '\n' awk 1 \
    >"$root/share/lathe/ca-certificates.crt"
  echo ca-certificates >>"$stage/packages"
}

bundle_licences() {
  licences=$root/share/doc/lathe/licenses
  mkdir -p "$licences"
  cp -RL /usr/share/common-licenses "$licences/"
  {
    echo "These Debian packages are bundled in part. Each has its terms in the file of its name,"
    echo "which may refer to common-licenses/, and its source code at the address given."
    echo
    sort -u "$stage/packages" | while read -r package; do
      cp "/usr/share/doc/${package%:*}/copyright" "$licences/${package%:*}"
      dpkg-query --show --showformat \
        '${Package} https://snapshot.debian.org/package/${source:Package}/${source:Version}/\n' \
        "$package"
    done
  } >"$licences/README"
}
