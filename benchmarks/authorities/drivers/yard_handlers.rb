# YARD: every `def` that its handlers register, with the comment that they give it. A project's .yardopts, which can
# load code, is not read.
#
# YARD does not look into methods, nor into most blocks, so a `def` that it passes over is reported as unseen.
# Warnings are those of its log.
require "json"
require "stringio"
require "yard"

DEFINITIONS = %i[def defs].freeze
REGISTERED = {}.compare_by_identity

# The registry keeps one method for each name, so each is noted as it is registered.
module NoteMethods
  def register_docstring(object, docstring = statement.comments, source = statement)
    is_method = object.is_a?(YARD::CodeObjects::MethodObject) && DEFINITIONS.include?(source.type)
    REGISTERED[source] = Array(docstring).join("\n") if is_method
    super
  end
end
YARD::Handlers::Ruby::Base.prepend(NoteMethods)

# `private def name` hands its comment on to the method afterwards.
module NoteDecorated
  def process_decorator(*)
    super.each do |decorated|
      next unless REGISTERED[decorated[:node]] == "" && decorated[:method].respond_to?(:docstring)

      REGISTERED[decorated[:node]] = decorated[:method].docstring.all
    end
  end
end
YARD::Handlers::Ruby::DecoratorHandlerMethods.prepend(NoteDecorated)

def report_definition(path, node)
  if REGISTERED.key?(node)
    puts JSON.generate(path: path, line: node.line, name: node.method_name(true), body: true, comment: REGISTERED[node])
  else
    puts JSON.generate(path: path, unseen: [node.line, node.line])
  end
end

$stdin.each_line(chomp: true) do |path|
  log.io = StringIO.new
  parser = YARD::Parser::SourceParser.new(:ruby).parse(path)
  if parser.is_a?(YARD::Parser::Base)
    parser.enumerator.each do |statement|
      statement.traverse { |node| report_definition(path, node) if DEFINITIONS.include?(node.type) }
    end
  else
    puts JSON.generate(path: path, unseen: [1, 2**31])
  end
  log.io.string.each_line(chomp: true).grep(/^\[(warn|error)\]/) do |warning|
    # Without its "near line 12", which moves when a comment is added.
    puts JSON.generate(path: path, warning: warning.sub(/ near line \d+/, ""))
  end
end
