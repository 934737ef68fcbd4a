# Runs $command in $folder with test runners asked for their results, and gathers those in the file $reports.
# The hooks are already in $hooks, outside the checkout, where no linter or test will come across them.
root=$PWD
chmod +x "$hooks"/bin/* 2>/dev/null

# A pipe, so that a second call of a runner does not overwrite the report of the first.
mkfifo "$hooks/junit"
cat "$hooks/junit" >"$hooks/results/junit" &
exec 9>"$hooks/junit"
: >"$hooks/started"
# File times are coarse, and a report counts only if it is newer than that file.
$search && for _ in 1 2 3 4 5; do
    : >"$hooks/now"
    [ "$hooks/now" -nt "$hooks/started" ] && break
    sleep 0.004
done

(
    (eval "$before") || exit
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
print='for file; do printf "\000%s\n" "$file"; cat "$file"; done'
cd "$root" || exit $status
{
    find "$hooks/results" -type f -exec sh -c "$print" - {} +
    $search && find /tmp -name node_modules -prune -o -type f -name '*.xml' -newer "$hooks/started" \
        -exec grep -q '<testsuite' {} \; -exec sh -c "$print" - {} +
} 2>/dev/null | head -c "$limit" >"$reports"
exit $status
