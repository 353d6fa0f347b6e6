# shellcheck shell=bash
# Reads systemd's unit files and runs their commands. Each function works on the unit named by $unit.
#
# A cgroup namespace stands in for a unit's control group: every process that the unit starts inherits it, and it
# changes nothing that a service can see.

# Sets $file. A package's unit exists only once apt-get has installed that package on this server.
find_unit() {
  file=/etc/systemd/system/$unit.service
  [ -f "$file" ] && return
  file=/usr/lib/systemd/system/$unit.service
  [ -f "$file" ] && [ -e "/var/lib/lab/units/$unit" ]
}

# Fills $setting from the unit's file and drop-ins. The values of a repeated key are kept one to a line.
read_unit() {
  declare -gA setting=()
  local source line key
  for source in "$file" "/etc/systemd/system/$unit.service.d/"*.conf; do
    [ -f "$source" ] || continue
    while IFS= read -r line || [ -n "$line" ]; do
      while [[ $line == *\\ ]] && IFS= read -r key; do line="${line%\\} $key"; done
      [[ $line =~ ^[[:space:]]*([A-Za-z]+)[[:space:]]*=[[:space:]]*(.*)$ ]] || continue
      key=${BASH_REMATCH[1]} line=${BASH_REMATCH[2]}
      line=${line//%H/$HOSTNAME} line=${line//%[pN]/$unit} line=${line//%%/%}
      case $key in
        Exec* | Environment*) [ -n "$line" ] && line=${setting[$key]:+${setting[$key]}$'\n'}$line ;;
      esac
      setting[$key]=$line
    done <"$source"
  done
}

# Sets $pids to the unit's processes.
find_processes() {
  pids=()
  local process
  for process in /proc/[0-9]*; do
    if [ "$process/ns/cgroup" -ef "/run/lab/$unit.group" ]; then pids+=("${process#/proc/}"); fi
  done
}

main_pid() {
  cat "${setting[PIDFile]:-/run/lab/$unit.pid}" 2>/dev/null
}

is_active() {
  [ -e "/run/lab/$unit.started" ] || return 1
  [[ ${setting[RemainAfterExit]} =~ ^(yes|true|on)$ ]] && return
  find_processes
  [ ${#pids[@]} -gt 0 ]
}

# Replaces the calling subshell with one command line of the unit.
exec_line() {
  local line=$1 user=${setting[User]:-root} source name value
  while [[ $line == [-+!@:]* ]]; do
    [[ $line == [+!]* ]] && user=root
    line=${line:1}
  done
  if [ "$2" != ExecStart ] && [ "${setting[PermissionsStartOnly]}" = true ]; then user=root; fi
  local variables=("PATH=$PATH" "USER=$user" "HOME=$(getent passwd "$user" | cut -d: -f6)" "MAINPID=$(main_pid)")
  eval "variables+=(${setting[Environment]})"
  while read -r source; do
    [ -f "${source#-}" ] || continue
    while IFS='=' read -r name value || [ -n "$name" ]; do
      [[ $value =~ ^\"(.*)\"$ || $value =~ ^\'(.*)\'$ ]] && value=${BASH_REMATCH[1]}
      [[ $name =~ ^[A-Za-z_][A-Za-z0-9_]*$ ]] && variables+=("$name=$value")
    done <"${source#-}"
  done <<<"${setting[EnvironmentFile]}"
  source=${setting[WorkingDirectory]:-/}
  cd "${source#-}" || exit
  exec nsenter --cgroup="/run/lab/$unit.group" setsid setpriv --reuid "$user" --init-groups \
    --regid "${setting[Group]:-$(id -g "$user")}" env -i "${variables[@]}" bash -fc "exec $line"
} </dev/null >>"/var/log/$unit.journal" 2>&1 9>&-

# Runs each command of a key such as ExecStartPre to its end.
run_lines() {
  local line
  while IFS= read -r line; do
    [ -z "$line" ] || (exec_line "$line" "$1") || [[ $line == -* ]] || return
  done <<<"${setting[$1]}"
}

# Each running copy of a service, on any of the cloud's servers, holds a shared lock until its last process has ended.
note_overlap() {
  exec 6>>/run/lab/cloud/starting 7>>"/run/lab/cloud/$unit.running"
  flock 6
  flock --nonblock 7 || echo "$HOSTNAME" >>"/run/lab/cloud/$unit.overlaps"
  flock --shared 7
  exec 6>&-
}

# Keeps a service's main process running as its Restart= asks, until the unit is stopped.
supervise() {
  note_overlap
  while :; do
    (exec_line "${setting[ExecStart]}" ExecStart) &
    echo $! >"/run/lab/$unit.pid"
    wait $!
    status=$?
    : >"/run/lab/$unit.exited"
    case ${setting[Restart]}:$status in always:* | on-failure:[1-9]*) ;; *) return ;; esac
    [ -e "/run/lab/$unit.started" ] && sleep 1 || return
  done
}

# Nothing hears a service's readiness notice, so it counts as ready once it listens.
await_socket() {
  local IFS='|'
  for _ in {1..1800}; do
    sleep 0.05
    [ ! -e "/run/lab/$unit.exited" ] && is_active || return
    ss -Hltxp | grep -qE "pid=(${pids[*]})," && return
  done
}

start_unit() {
  is_active && return
  local group=/run/lab/$unit.group kind point
  if [ ! -e "$group" ]; then : >"$group" && unshare --cgroup="$group" true; fi
  for kind in RuntimeDirectory:/run StateDirectory:/var/lib LogsDirectory:/var/log; do
    [ -z "${setting[${kind%:*}]}" ] || install -d -o "${setting[User]:-root}" "${kind#*:}/${setting[${kind%:*}]}"
  done
  for point in ${setting[RequiresMountsFor]}; do mountpoint -q "$point" || mount "$point" || return; done
  rm -f "/run/lab/$unit.exited"
  run_lines ExecStartPre || return
  case ${setting[Type]} in
    forking | oneshot) run_lines ExecStart || return ;;
    *)
      # The supervisor joins the group before this returns, so the unit is active from here on.
      nsenter --cgroup="$group" setsid -f systemctl supervise "$unit" </dev/null >/dev/null 2>&1 9>&-
      ;;
  esac
  : >"/run/lab/$unit.started"
  if [ "${setting[Type]}" = notify ]; then await_socket || return; fi
  run_lines ExecStartPost
}

stop_unit() {
  is_active && run_lines ExecStop
  rm -f "/run/lab/$unit.started"
  if [ "$unit" = ssh ]; then
    # Open sessions outlive their sshd.
    pids=("$(main_pid)")
    kill "${pids[0]}" 2>/dev/null && while [ -e "/proc/${pids[0]}" ]; do sleep 0.02; done
    return 0
  fi
  find_processes
  kill -s "${setting[KillSignal]:-TERM}" "${pids[@]}" 2>/dev/null
  for _ in {1..600}; do
    find_processes
    [ ${#pids[@]} -eq 0 ] && return
    sleep 0.05
  done
  kill -KILL "${pids[@]}"
}
