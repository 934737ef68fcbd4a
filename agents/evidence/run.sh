# Runs $command in $folder with test runners asked for their results, and gathers those in the file $reports.
# The hooks are already in $hooks, outside the checkout, where no linter or test will come across them.
root=$PWD
: >"$hooks/started"
chmod +x "$hooks"/bin/* 2>/dev/null &

# A pipe, so that a second call of a runner does not overwrite the report of the first.
mkfifo "$hooks/junit"
wait $! # For chmod.
cat >"$hooks/results/junit" <"$hooks/junit" &
exec 9>"$hooks/junit"
# File times are coarse, and a report counts only if it is newer than $hooks/started.
# Once its time has been asked for, Linux gives a file's next change a precise one, which saves the wait.
is_later() { : >"$hooks/now" && [ "$hooks/now" -nt "$hooks/started" ]; }
$search && for _ in 1 2 3 4 5; do
    is_later || is_later && break
    sleep 0.004
done

(
    [ -z "$before" ] || (eval "$before") || exit
    cd "./$folder" || exit 127 # First, since it sets the package's own PATH and variables.
    export AUTODEV_HOOKS="$hooks"
    eval "$exports"
    export PATH="$hooks/bin:$PATH"
    exec "${BASH:-sh}" -c "$command"
) 9>&-
status=$?
exec 9>&-
wait

# Each report is a zero byte, its path on one line, and its content. The host finds those in the checkout faster.
print='for file; do printf "\000%s\n" "$file"; [ ! -s "$file" ] || cat "$file"; done'
cd "$root" || exit $status
{
    for result in "$hooks"/results/*; do # Only a folder is worth starting programs for.
        [ -d "$result" ] && find "$result" -type f -exec sh -c "$print" - {} +
        [ -f "$result" ] && [ ! -L "$result" ] && set -- "$result" && eval "$print"
    done
    $search && find /tmp -name node_modules -prune -o -type f -name '*.xml' -newer "$hooks/started" \
        -exec grep -q '<testsuite' {} \; -exec sh -c "$print" - {} +
} 2>/dev/null | head -c "$limit" >"$reports"
exit $status
