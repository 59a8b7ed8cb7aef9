use super::Value;

/// The JSON Schema at a pointer into a document.
pub struct Schema(boon::Schemas, boon::SchemaIndex);

impl Schema {
    #[track_caller]
    pub fn new(document: Value, pointer: &str) -> Self {
        let (mut schemas, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
        compiler.enable_format_assertions();
        compiler.add_resource("urn:test:document", document).unwrap();
        let index = compiler.compile(&format!("urn:test:document#{pointer}"), &mut schemas).unwrap();
        Self(schemas, index)
    }

    pub fn check(&self, value: &Value) -> Result<(), String> {
        self.0.validate(value, self.1).map_err(|why| format!("{why:#}"))
    }
}
