#!/bin/sh
# Runs in test_service.py's machine, and prints a line NAME=VALUE for each thing that it sees.
see() { echo "$1=$2"; }
state() { systemctl show --value --property "$1" lathe; }
ask() { curl --silent --output /dev/null --write-out '%{http_code}' "$@"; }
wait_until_ready() {
  curl --silent --fail --retry 60 --retry-delay 1 --retry-all-errors --output /dev/null "$url/health"
}
wait_until_failed() { until [ "$(state ActiveState)" = failed ]; do sleep 1; done; }
generate() {
  ask "$@" --json "{\"prompt\": \"$(seq -s ' ' 200)\", \"max_tokens\": 4}" "$url/v1/completions"
}
url=http://127.0.0.1:8080

install -m 600 /usr/share/lathe/lathe.env /etc/lathe.env
cat >>/etc/lathe.env <<END
LLAMA_ARG_MODEL=/srv/model
LLAMA_API_KEY=secret
LATHE_FLAGS=-c 2048 --mlock --cache-dir /var/cache/lathe/prefixes
END
systemctl enable --now lathe
see enabled "$(systemctl is-enabled lathe)"
wait_until_ready
see user "$(stat --format %u "/proc/$(state MainPID)")"
see without_key "$(generate)"
see with_key "$(generate --header 'X-Api-Key: secret')"

systemctl stop lathe
see stop "$(state Result) $(state ExecMainStatus)"
see saved_pages "$(find /var/cache/lathe/ -name '*.page' | wc -l)"

systemctl start lathe
wait_until_ready
systemctl kill --signal KILL lathe
sleep 1
wait_until_ready
see after_kill "$(state NRestarts) $(generate --header 'X-Api-Key: secret')"

echo LATHE_FLAGS=--no-such-flag >>/etc/lathe.env
systemctl restart lathe
wait_until_failed
see wrong_usage "$(state NRestarts) $(state ExecMainStatus)"

journalctl --unit lathe --output cat
