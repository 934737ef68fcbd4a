# Loaded into every Ruby process of a test command. Writes a line of JSON for each test of RSpec, minitest or test-unit.
# It requires nothing, since that would settle a gem's version before Bundler has had its say.
module AutoDevResults
  ROOT = Dir.pwd

  # Opened before any test runs, because tests replace File with doubles. What they start is not reported.
  def self.start
    @report ||= File.open("#{ENV['AUTODEV_HOOKS']}/results/ruby-#{Process.pid}", "ab").tap { |file| file.sync = true }
    ENV["AUTODEV_IN_RUBY_TEST"] = "1"
  end

  def self.record(file, names, outcome, error = nil)
    start unless @report
    frames = error ? Array(error.backtrace).first(40).grep(%r{\A/workspace/}).first(10) : []
    trace = error ? ["#{error.class}: #{error.message.to_s[0, 500]}", *frames].map(&:b).join("\nfrom ") : ""
    path = file.to_s.start_with?("/") ? file : "#{ROOT}/#{file.to_s.sub(%r{\A\./}, '')}"
    name = names.map { |each| each.to_s.b }.join(" > ").gsub(/:0x\h+/, "")
    fields = { file: path, name: name, outcome: outcome, trace: trace }
    @report.write("{#{fields.map { |key, text| "\"#{key}\":\"#{escape(text)}\"" }.join(',')}}\n")
  end

  def self.escape(text)
    text.dup.force_encoding("UTF-8").scrub.gsub(/["\\\x00-\x1f]/) { |character| format("\\u%04x", character.ord) }
  end

  module RSpecReporter
    def start(*)
      AutoDevResults.start
      super
    end

    def example_finished(example)
      result = example.execution_result
      groups = example.example_group.parent_groups.reverse.map(&:description)
      outcome = result.status == :pending ? "skipped" : result.status.to_s
      AutoDevResults.record(example.metadata[:rerun_file_path], [*groups, example.description], outcome, result.exception)
      super
    end

    def fail_fast_limit_met?
      false
    end
  end

  # RSpec runs nothing once a file has failed to load.
  module RSpecConfiguration
    private def load_file_handling_errors(method, file)
      super
      return unless method == :load && ::RSpec.world.wants_to_quit

      AutoDevResults.record(file, [], "failed")
      ::RSpec.world.wants_to_quit = false
    end
  end

  module MinitestReporter
    def start
      AutoDevResults.start
      super
    end

    def record(result)
      title = result.name.to_s[/\Atest_\d{4}_(.*)/m, 1]
      groups = (result.respond_to?(:klass) ? result.klass : result.class).to_s.split("::")
      file, = result.respond_to?(:source_location) ? result.source_location : result.method(result.name).source_location
      outcome = result.skipped? ? "skipped" : result.passed? ? "passed" : "failed"
      names = title ? [*groups, title] : [groups.last, result.name]
      AutoDevResults.record(file, names, outcome, result.failure && result.failure.error)
      super
    end
  end

  module TestUnitCase
    def run(*, **)
      AutoDevResults.start
      Thread.current[:autodev_faults] = faults = []
      super
    ensure
      kinds = faults.map { |fault| fault.label[0] }
      outcome = (kinds & %w[F E]).any? ? "failed" : (kinds & %w[O P]).any? ? "skipped" : "passed"
      error = faults.find { |fault| fault.respond_to?(:exception) }
      names = [self.class.name.to_s.split("::").last, local_name]
      AutoDevResults.record(method(@method_name).source_location.first, names, outcome, error && error.exception)
    end
  end

  module TestUnitResult
    private def notify_fault(fault)
      (Thread.current[:autodev_faults] || []) << fault
      super
    end
  end

  # rake requires each test file from the top level, where one that fails to load would end the run.
  module TestFiles
    private def require(path)
      super
    rescue ScriptError, StandardError => e
      raise if path.to_s !~ %r{(\A|/)test/(.*/)?(\w+_(test|spec)|(test|spec)_(?!helper)\w+)\.rb\z}

      warn "#{path}: #{e.message} (#{e.class})"
      AutoDevResults.record(path.to_s, [], "failed")
    end
  end

  unless ENV["AUTODEV_IN_RUBY_TEST"]
    TOPLEVEL_BINDING.receiver.extend(TestFiles)
    patches = {
      "RSpec::Core::Reporter" => RSpecReporter, "RSpec::Core::Configuration" => RSpecConfiguration,
      "Minitest::CompositeReporter" => MinitestReporter,
      "Test::Unit::TestCase" => TestUnitCase, "Test::Unit::TestResult" => TestUnitResult
    }
    name_of = Module.instance_method(:name)
    TracePoint.new(:end) do |point|
      patch = patches.delete(name_of.bind(point.self).call)
      # Some projects define a Test::Unit::TestCase of their own.
      point.self.prepend(patch) if patch && (patch != TestUnitCase || point.self.method_defined?(:local_name))
    end.enable
  end
end
